"""The memory that releasing a pack of over 2 GiB to MinIO, and installing it over HTTP, takes."""

import json
import tempfile
from pathlib import Path

from measure import GPUSHIP, minio_on_loopback, peak_megabytes, report

SIZE = 2200 << 20


def measure(work: Path, os_name: str) -> None:
    part = {"run": ["dd", "if=/dev/urandom", "of={out}/large", "bs=1M", f"count={SIZE >> 20}"]}
    (work / "src").mkdir()
    config = {"name": "large", "source": "src", "matrix": {"os": os_name}, "parts": {"data": part}}
    (work / "matrix.yaml").write_text(json.dumps(config))
    with minio_on_loopback(work) as minio:
        public = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::store/*"}
        minio.create_bucket(Bucket="store")
        minio.put_bucket_policy(Bucket="store", Policy=json.dumps({"Version": "2012-10-17", "Statement": [public]}))
        url = minio.meta.endpoint_url
        release = peak_megabytes([*GPUSHIP, "release", "--to", "s3://store"], work)
        command = ["env", f"GPUSHIP_CACHE={work}/cache", *GPUSHIP, "install", "--from", f"{url}/store/large"]
        install = peak_megabytes([*command, "--into", "app", "--machine", f"os={os_name}"], work)
    assert (work / "app/large").stat().st_size == SIZE
    report(f"a {SIZE / 2**30:.2f} GiB pack for {os_name}", f"release {release:.0f} MB, install {install:.0f} MB")


if __name__ == "__main__":
    for each in ("linux", "windows"):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), each)
