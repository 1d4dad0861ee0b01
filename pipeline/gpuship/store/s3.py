"""A store on S3, or on anything that speaks its protocol."""

import base64
import hashlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any, TypeVar

import boto3
from botocore import exceptions as boto
from botocore.config import Config

from gpuship import events
from gpuship.errors import GpushipError, StoreAccessError, StoreError
from gpuship.host.files import BLOCK_SIZE
from gpuship.store.base import Expected, Stat, Store, Stored, Unconditional, Upload, tag_of
from gpuship.store.headers import headers_for

T = TypeVar("T")
PART_SIZE = 16 << 20
_MAX_PARTS = 10_000
_PARTS_IN_MEMORY = 6
_ATTEMPTS = 8
_DENIED = ("AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "403")
_NOT_UNDERSTOOD = (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_IMPLEMENTED)
_CONDITION_UNMET = (HTTPStatus.CONFLICT, HTTPStatus.PRECONDITION_FAILED)
_NO_FILES_TAG = '"00000000000000000000000000000000"'
_CUT_SHORT = (boto.ResponseStreamingError, boto.IncompleteReadError, boto.ReadTimeoutError)


class _RefusedError(StoreError):
    def __init__(self, location: str, error: boto.ClientError) -> None:
        self.code = str(error.response.get("Error", {}).get("Code"))
        self.status = int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
        super().__init__(f"{location} refused a request: {error}.", "Run this again; it resumes where it stopped.")


class S3Store(Store):
    def __init__(self, location: str, *, unsafe_writes: bool = False) -> None:
        self.location = location
        self._unsafe_writes = unsafe_writes
        self._bucket, _, prefix = location.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        # What the store can do, until `check_writes` finds otherwise.
        self._takes_conditions = True
        self._takes_sha256 = True
        self._memory = threading.Semaphore(_PARTS_IN_MEMORY)
        # boto3's own checksums come as trailers, which many stores other than AWS's reject.
        config = Config(
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            retries={"mode": "standard", "max_attempts": _ATTEMPTS},
            max_pool_connections=32,
        )
        self._client = self._guarded(lambda: boto3.Session().client("s3", config=config))

    def read(self, key: str) -> Stored | None:
        return self._get(key, lambda reply: Stored(reply["Body"].read(), reply["ETag"]))

    def sha256(self, key: str) -> str | None:
        def digest(reply: Any) -> str:
            running = hashlib.sha256()
            for block in reply["Body"].iter_chunks(BLOCK_SIZE):
                running.update(block)
            return running.hexdigest()

        return self._get(key, digest)

    def stat(self, key: str) -> Stat | None:
        try:
            reply = self._call("head_object", key)
        except _RefusedError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise
        return Stat(reply["ContentLength"], reply["ETag"])

    def put(self, key: str, content: bytes | Upload, expected: Expected) -> bool:
        if expected is Unconditional.ANY:
            return self._send_if(key, content, {})
        # MinIO ignores If-Match on a missing key, so only If-None-Match is left to the store alone.
        store_checks_it = self._takes_conditions and expected is None
        if not store_checks_it and tag_of(self.stat(key)) != expected:
            return False
        if not self._takes_conditions:
            return self._send_if(key, content, {})
        return self._send_if(key, content, _condition(expected))

    def delete(self, key: str) -> None:
        self._call("delete_object", key)

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        for item in self._pages("list_objects_v2", prefix, "Contents"):
            yield item["Key"].removeprefix(self._prefix), item["Size"]

    def check_writes(self, scratch_key: str) -> None:
        try:
            self._send(scratch_key, b"", {})
        except _RefusedError as error:
            if error.status not in _NOT_UNDERSTOOD:
                raise
            self._takes_sha256 = False
            self._send(scratch_key, b"", {})
            events.note(f"{self.location} does not take SHA-256 checksums, so uploads are checked by MD5.")
        # The key now exists, and has another tag, so both of these writes must be refused.
        self._takes_conditions = self._refuses(scratch_key, None) and self._refuses(scratch_key, _NO_FILES_TAG)
        if not self._takes_conditions and not self._unsafe_writes:
            raise StoreAccessError(
                f"{self.location} lacks conditional writes (If-None-Match, If-Match), so publishers could overwrite "
                "each other.",
                "Use another store, or set `publish: {unsafe_writes: true}` and never publish twice at once.",
            )

    def discard_unfinished(self, prefix: str) -> None:
        for upload in self._pages("list_multipart_uploads", prefix, "Uploads"):
            self._call("abort_multipart_upload", upload["Key"].removeprefix(self._prefix), UploadId=upload["UploadId"])

    def _refuses(self, key: str, expected: str | None) -> bool:
        try:
            self._send(key, b"", _condition(expected))
        except _RefusedError as error:
            if error.status in _CONDITION_UNMET:
                return True
            if error.status not in _NOT_UNDERSTOOD:
                raise
        return False

    def _send_if(self, key: str, content: bytes | Upload, condition: dict[str, str]) -> bool:
        """False where the condition is not met. A conflict with another writer is tried again."""
        attempt = 1
        while True:
            try:
                self._send(key, content, condition)
                return True
            except _RefusedError as error:
                if error.status == HTTPStatus.PRECONDITION_FAILED:
                    return False
                # A finished upload whose reply was lost is, on the retry, no such upload.
                if error.status == HTTPStatus.NOT_FOUND and condition:
                    return False
                if error.status != HTTPStatus.CONFLICT or attempt == _ATTEMPTS:
                    raise
            time.sleep(0.1 * attempt)
            attempt += 1

    def _send(self, key: str, content: bytes | Upload, condition: dict[str, str]) -> None:
        if isinstance(content, bytes):
            self._call("put_object", key, Body=content, **self._checksum(content), **headers_for(key), **condition)
            return
        size = content.path.stat().st_size
        if size > PART_SIZE:
            self._send_in_parts(key, content, size, condition)
            return
        with self._memory:
            self._send(key, content.path.read_bytes(), condition)
        content.advance(size)

    def _send_in_parts(self, key: str, content: Upload, size: int, condition: dict[str, str]) -> None:
        part_size = max(PART_SIZE, math.ceil(size / _MAX_PARTS))
        numbers = range(1, math.ceil(size / part_size) + 1)
        upload_id = self._begin_upload(key)
        try:
            with ThreadPoolExecutor(_PARTS_IN_MEMORY) as pool:
                parts = [*pool.map(partial(self._send_part, key, upload_id, content, part_size), numbers)]
            sent = {"Parts": parts}
            self._call("complete_multipart_upload", key, UploadId=upload_id, MultipartUpload=sent, **condition)
        except BaseException:
            with suppress(GpushipError):
                self._call("abort_multipart_upload", key, UploadId=upload_id)
            raise

    def _begin_upload(self, key: str) -> str:
        arguments = headers_for(key)
        if self._takes_sha256:
            arguments["ChecksumAlgorithm"] = "SHA256"
        return str(self._call("create_multipart_upload", key, **arguments)["UploadId"])

    def _send_part(self, key: str, upload_id: str, content: Upload, part_size: int, number: int) -> dict[str, Any]:
        """Returns what completing the upload must say of this part."""
        with self._memory, content.path.open("rb") as file:
            file.seek((number - 1) * part_size)
            data = file.read(part_size)
            checksum = self._checksum(data)
            reply = self._call("upload_part", key, UploadId=upload_id, PartNumber=number, Body=data, **checksum)
            content.advance(len(data))
        part = {"PartNumber": number, "ETag": reply["ETag"]}
        if self._takes_sha256:
            part |= checksum
        return part

    def _checksum(self, data: bytes) -> dict[str, str]:
        if self._takes_sha256:
            return {"ChecksumSHA256": _base64(hashlib.sha256(data).digest())}
        return {"ContentMD5": _base64(hashlib.md5(data, usedforsecurity=False).digest())}

    def _get(self, key: str, consume: Callable[[Any], T]) -> T | None:
        for _ in range(_ATTEMPTS):
            try:
                return consume(self._call("get_object", key))
            except _RefusedError as error:
                if error.status == HTTPStatus.NOT_FOUND:
                    return None
                raise
            except _CUT_SHORT:  # boto3 does not retry once the body has begun
                continue
        raise StoreError(f"The connection to {self.location} kept dropping while reading {key}.", "Check the network.")

    def _pages(self, operation: str, prefix: str, field: str) -> Any:
        pages = self._client.get_paginator(operation).paginate(Bucket=self._bucket, Prefix=self._prefix + prefix)
        return self._guarded(lambda: [item for page in pages for item in page.get(field, [])])

    def _call(self, operation: str, key: str, **arguments: Any) -> Any:
        method = getattr(self._client, operation)
        return self._guarded(lambda: method(Bucket=self._bucket, Key=self._prefix + key, **arguments))

    def _guarded(self, request: Callable[[], T]) -> T:
        try:
            return request()
        except boto.ClientError as error:
            refusal = _RefusedError(self.location, error)
            if refusal.code == "NoSuchBucket":
                raise StoreAccessError(f"The bucket {self._bucket} does not exist.", "Create it first.") from error
            if refusal.code in _DENIED:
                remedy = "Check the AWS variables. The keys need s3:GetObject, PutObject, DeleteObject and ListBucket."
                raise StoreAccessError(f"{self.location} refused the credentials ({refusal.code}).", remedy) from error
            raise refusal from error
        except (boto.NoCredentialsError, boto.PartialCredentialsError) as error:
            remedy = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
            raise StoreAccessError(f"There are no credentials for {self.location}.", remedy) from error
        except (boto.BotoCoreError, ValueError) as error:
            remedy = "Check the network and AWS_ENDPOINT_URL, then run this again."
            raise StoreAccessError(f"Cannot reach {self.location}: {error}.", remedy) from error


def _condition(expected: str | None) -> dict[str, str]:
    if expected is None:
        return {"IfNoneMatch": "*"}
    return {"IfMatch": expected}


def _base64(digest: bytes) -> str:
    return base64.b64encode(digest).decode()
