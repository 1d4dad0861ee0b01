"""A store on S3, or on anything that speaks its protocol."""

import base64
import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import boto3
from botocore import exceptions as boto
from botocore.config import Config

from gpuship import events
from gpuship.errors import GpushipError, StoreAccessError, StoreError
from gpuship.store.base import Expected, Stat, Store, Stored, Unconditional, Upload
from gpuship.store.headers import headers_for

T = TypeVar("T")
PART_SIZE = 16 << 20
_MAX_PARTS = 10_000
_PARTS_IN_MEMORY = 6
_ATTEMPTS = 8
_DENIED = ("AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "403")
_CUT_SHORT = (boto.ResponseStreamingError, boto.IncompleteReadError, boto.ReadTimeoutError)


class _RefusedError(StoreError):
    def __init__(self, location: str, error: boto.ClientError) -> None:
        self.code = str(error.response.get("Error", {}).get("Code"))
        self.status = int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
        super().__init__(f"{location} refused a request: {error}.", "Run this again; it resumes where it stopped.")


class S3Store(Store):
    def __init__(self, location: str, *, unsafe_writes: bool = False) -> None:
        self.location, self._unsafe_writes = location, unsafe_writes
        self._bucket, _, prefix = location.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._conditional = self._checksums = True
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
            for block in reply["Body"].iter_chunks(1 << 20):
                running.update(block)
            return running.hexdigest()

        return self._get(key, digest)

    def stat(self, key: str) -> Stat | None:
        try:
            reply = self._call("head_object", key)
        except _RefusedError as error:
            if error.status == 404:
                return None
            raise
        return Stat(reply["ContentLength"], reply["ETag"])

    def put(self, key: str, content: bytes | Upload, expected: Expected) -> bool:
        # MinIO ignores If-Match on a missing key.
        if expected is not Unconditional.ANY and (expected is not None or not self._conditional):
            found = self.stat(key)
            if expected != (found and found.tag):
                return False
        condition = {} if expected is Unconditional.ANY or not self._conditional else _condition(expected)
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                self._send(key, content, condition)
                break
            except _RefusedError as error:
                # A finished upload whose reply was lost is, on the retry, no such upload.
                if error.status == 412 or (error.status == 404 and condition):
                    return False
                if error.status != 409 or attempt == _ATTEMPTS:
                    raise
                time.sleep(0.1 * attempt)
        return True

    def delete(self, key: str) -> None:
        self._call("delete_object", key)

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        for item in self._pages("list_objects_v2", prefix, "Contents"):
            yield item["Key"].removeprefix(self._prefix), item["Size"]

    def check_writes(self, scratch_key: str) -> None:
        try:
            self._send(scratch_key, b"", {})
        except _RefusedError as error:
            if error.status not in (400, 501):
                raise
            self._checksums = False
            self._send(scratch_key, b"", {})
            events.note(f"{self.location} does not take SHA-256 checksums, so uploads are checked by MD5.")
        self._conditional = all(self._refuses(scratch_key, _condition(tag)) for tag in (None, f'"{"0" * 32}"'))
        if not self._conditional and not self._unsafe_writes:
            raise StoreAccessError(
                f"{self.location} lacks conditional writes (If-None-Match, If-Match), so publishers could overwrite "
                "each other.",
                "Use another store, or set `publish: {unsafe_writes: true}` and never publish twice at once.",
            )

    def discard_unfinished(self, prefix: str) -> None:
        for upload in self._pages("list_multipart_uploads", prefix, "Uploads"):
            self._call("abort_multipart_upload", upload["Key"].removeprefix(self._prefix), UploadId=upload["UploadId"])

    def _refuses(self, key: str, condition: dict[str, str]) -> bool:
        try:
            self._send(key, b"", condition)
        except _RefusedError as error:
            if error.status not in (400, 409, 412, 501):
                raise
            return error.status in (409, 412)
        return False

    def _send(self, key: str, content: bytes | Upload, condition: dict[str, str]) -> None:
        if isinstance(content, bytes):
            self._call("put_object", key, Body=content, **self._sums(content), **headers_for(key), **condition)
        elif (size := content.path.stat().st_size) <= PART_SIZE:
            with self._memory:
                self._send(key, content.path.read_bytes(), condition)
            content.advance(size)
        else:
            self._send_in_parts(key, content, size, condition)

    def _send_in_parts(self, key: str, content: Upload, size: int, condition: dict[str, str]) -> None:
        step = max(PART_SIZE, -(-size // _MAX_PARTS))
        algorithm = {"ChecksumAlgorithm": "SHA256"} if self._checksums else {}
        upload = {"UploadId": self._call("create_multipart_upload", key, **headers_for(key), **algorithm)["UploadId"]}

        def send_part(number: int) -> dict[str, Any]:
            with self._memory, content.path.open("rb") as file:
                file.seek((number - 1) * step)
                data = file.read(step)
                sums = self._sums(data)
                reply = self._call("upload_part", key, Body=data, PartNumber=number, **upload, **sums)
                content.advance(len(data))
            return {"PartNumber": number, "ETag": reply["ETag"]} | {n: v for n, v in sums.items() if n != "ContentMD5"}

        try:
            with ThreadPoolExecutor(_PARTS_IN_MEMORY) as pool:
                parts = [*pool.map(send_part, range(1, -(-size // step) + 1))]
            self._call("complete_multipart_upload", key, MultipartUpload={"Parts": parts}, **upload, **condition)
        except BaseException:
            with suppress(GpushipError):
                self._call("abort_multipart_upload", key, **upload)
            raise

    def _sums(self, data: bytes) -> dict[str, str]:
        name, algorithm = ("ChecksumSHA256", "sha256") if self._checksums else ("ContentMD5", "md5")
        return {name: base64.b64encode(hashlib.new(algorithm, data, usedforsecurity=False).digest()).decode()}

    def _get(self, key: str, consume: Callable[[Any], T]) -> T | None:
        for _ in range(_ATTEMPTS):
            try:
                return consume(self._call("get_object", key))
            except _RefusedError as error:
                if error.status == 404:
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
    return {"IfNoneMatch": "*"} if expected is None else {"IfMatch": expected}
