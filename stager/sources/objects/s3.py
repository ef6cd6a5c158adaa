"""S3: HEAD, GET and LIST on the client that s3fs sets up from the user's settings.

s3fs's own reads do not return the ETag, and asking for it apart more than doubles the time to stage small objects.
Its listings stop at a page that has a continuation token but no `IsTruncated`.
"""

import asyncio
import contextlib
import email.utils
import errno
import functools
from collections.abc import AsyncGenerator
from typing import Any

from stager.sources.objects.failures import failure, translate
from stager.sources.objects.store import CHUNK, Chunks, Page, Store, Version

_CLIENT_SETTINGS = {
    "max_pool_connections": 4096,  # each file that the job leaves open holds one
    "parameter_validation": False,
    "user_agent": "stager",  # botocore's own is built twice for each request, in a tenth of the request's time
}
_FIELDS_READ = {"Body", "ContentLength", "ContentRange", "ETag", "LastModified", "VersionId"}


class S3(Store):
    lists_versions = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._connecting = asyncio.Lock()
        self._client: Any = None
        self._bucket: dict[str, str] = {"Bucket": name.partition("://")[2]}
        self._encryption: dict[str, str] = {}

    async def _connect(self) -> Any:
        import fsspec.config
        import s3fs

        settings = _CLIENT_SETTINGS | fsspec.config.apply_config(s3fs.S3FileSystem, {}).get("config_kwargs", {})
        # The user's limit goes to `Store`, which retries. If botocore did too, the attempts would multiply.
        retries = settings.get("retries", {})
        settings["retries"] = {**retries, "total_max_attempts": 1}
        system = s3fs.S3FileSystem(asynchronous=True, skip_instance_cache=True, config_kwargs=settings)
        await system.set_session()
        self.max_attempts = (
            retries.get("total_max_attempts")
            or retries.get("max_attempts", -1) + 1  # here botocore leaves out the first attempt
            or system.session.get_config_variable("max_attempts")  # AWS_MAX_ATTEMPTS or ~/.aws/config
        )
        # botocore's parser of dates takes most of a listing's time.
        system.session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
        self._bucket |= system.req_kw
        self._encryption = {key: value for key, value in system.s3_additional_kwargs.items() if "SSECustomer" in key}
        client = await system.get_s3(self._bucket["Bucket"])
        # botocore searches the headers of each answer once for each of some forty fields.
        fields = client.meta.service_model.operation_model("GetObject").output_shape.members
        for name in fields.keys() - _FIELDS_READ:
            del fields[name]
        return client

    async def _call(self, method: str, url: str | None = None, **request: str) -> Any:
        async with self._connecting:
            self._client = self._client or await self._connect()
        if url:
            request |= {**self._encryption, "Key": url[len(self.name) + 1 :]}
            if not request["Key"]:
                raise IsADirectoryError
        return await getattr(self._client, method)(**self._bucket, **request)

    async def _stat(self, url: str) -> Version:
        try:
            return _version(await self._call("head_object", url))
        except Exception as error:
            if translate(url, error).errno not in (errno.EACCES, errno.EINVAL):
                raise
        # The answer to a HEAD has no body, so only a GET tells an expired token from a skewed clock.
        answer = await self._call("get_object", url)
        answer["Body"].close()
        return _version(answer)

    async def _read(self, url: str, offset: int) -> Chunks:
        answer = await self._call("get_object", url, **({"Range": f"bytes={offset}-"} if offset else {}))
        with contextlib.closing(answer["Body"]) as body:
            if offset and "ContentRange" not in answer:
                raise NotImplementedError("ranges")
            version = _version(answer)
            yield version, b""
            while offset < version.size and (data := await body.read(CHUNK)):
                offset += len(data)
                yield version, data

    async def pages(self, prefix: str) -> AsyncGenerator[Page, None]:
        request = {"Prefix": prefix[len(self.name) + 1 :]}
        while True:
            answer = await self._retried(prefix, functools.partial(self._call, "list_objects_v2", **request))
            yield [
                (f"{self.name}/{row['Key']}", Version.of(row["Size"], row.get("ETag")))
                for row in answer.get("Contents", ())
                if row["Size"] or not row["Key"].endswith("/")  # consoles mark folders with empty objects
            ]
            token = answer.get("NextContinuationToken")
            if not token and not answer.get("IsTruncated"):
                return
            if not token or token == request.get("ContinuationToken"):
                raise failure(prefix, errno.EBADMSG)
            request["ContinuationToken"] = token

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()


def _version(answer: dict[str, Any]) -> Version:
    size = answer.get("ContentRange", "").rpartition("/")[2] or answer.get("ContentLength")
    tag = answer.get("ETag") or answer.get("VersionId", "").removeprefix("null")
    date = email.utils.parsedate_tz(answer.get("LastModified", ""))
    return Version.of(size, tag, email.utils.mktime_tz(date) if date else 0)
