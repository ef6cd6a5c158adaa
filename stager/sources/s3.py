"""S3, through the client that s3fs sets up from the user's settings.

s3fs's own calls would cost a second request for each object's version, hold a whole listing in memory, and
reinterpret keys that start with a slash or hold `?versionId=`.
"""

import asyncio
import email.utils
import errno
import functools
from collections.abc import AsyncGenerator
from typing import Any

from stager.sources.retrying import retried
from stager.sources.store import Body, Page, Store, Version

_CLIENT_SETTINGS = {
    "max_pool_connections": 4096,  # each file that the job leaves open holds one
    "parameter_validation": False,
    "retries": {"total_max_attempts": 1},  # two layers of retries would multiply
    "user_agent": "stager",  # botocore's own is built twice for each request, in a tenth of the request's time
}


class S3(Store):
    lists_in_pages = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._connecting = asyncio.Lock()
        self._client: Any = None
        self._bucket: dict[str, str] = {"Bucket": name.partition("://")[2]}
        self._encryption: dict[str, str] = {}

    async def _connected(self) -> Any:
        if self._client is None:
            async with self._connecting:
                self._client = self._client or await self._connect()
        return self._client

    async def _connect(self) -> Any:
        import fsspec.config
        import s3fs

        settings = _CLIENT_SETTINGS | fsspec.config.apply_config(s3fs.S3FileSystem, {}).get("config_kwargs", {})
        system = s3fs.S3FileSystem(asynchronous=True, skip_instance_cache=True, config_kwargs=settings)
        await system.set_session()
        # botocore's parser of dates takes most of a listing's time.
        system.session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
        self._bucket |= system.req_kw
        self._encryption = {key: value for key, value in system.s3_additional_kwargs.items() if "SSECustomer" in key}
        return await system.get_s3(self._bucket["Bucket"])

    def _object(self, url: str) -> dict[str, str]:
        if not (key := url[len(self.name) + 1 :]):
            raise IsADirectoryError
        return {**self._bucket, **self._encryption, "Key": key}

    async def version(self, url: str) -> Version:
        client = await self._connected()
        answer = await client.head_object(**self._object(url))
        return _version(answer, answer.get("ContentLength"))

    async def open(self, url: str, offset: int) -> tuple[Version, Body]:
        client = await self._connected()
        answer = await client.get_object(**self._object(url), **({"Range": f"bytes={offset}-"} if offset else {}))
        try:
            size = int(answer["ContentRange"].rpartition("/")[2]) if offset else answer.get("ContentLength")
            return _version(answer, size), answer["Body"]
        except Exception:
            answer["Body"].close()
            raise

    async def _page(self, **request: str) -> Any:
        client = await self._connected()
        return await client.list_objects_v2(**self._bucket, **request)

    async def pages(self, prefix: str) -> AsyncGenerator[Page, None]:
        request = {"Prefix": prefix[len(self.name) + 1 :]}
        while True:
            answer = await retried(prefix, functools.partial(self._page, **request))
            yield [
                (f"{self.name}/{row['Key']}", Version.of(row["Size"], row.get("ETag")))
                for row in answer.get("Contents", ())
                if row["Size"] or not row["Key"].endswith("/")  # consoles mark folders with empty objects
            ]
            if not answer.get("IsTruncated"):
                return
            request["ContinuationToken"] = answer["NextContinuationToken"]

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()


def _version(answer: dict[str, Any], size: int | None) -> Version:
    if size is None:
        raise OSError(errno.ENODATA, "")
    modified = answer.get("LastModified", "")
    date = email.utils.parsedate_tz(modified)
    return Version.of(size, answer.get("ETag") or modified, email.utils.mktime_tz(date) * 10**9 if date else 0)
