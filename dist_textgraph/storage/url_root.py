"""`UrlRoot`: the part of a URL that fsspec moves from the path to the file system's options."""

import re
from dataclasses import dataclass

_URL_PATTERN = re.compile(r"(?P<prefix>.*?://[^/]*?)(?P<path>/.*?)?(?P<chain>::.*)?")
_PASSWORD_PATTERN = re.compile(r"(?<=://)([^/:@\s]*):[^/\s]*@")


@dataclass(frozen=True)
class UrlRoot:
    """Restores the account, host or enclosing archive of the paths derived from one URL.

    For `abfs://box@account.dfs.core.windows.net/a`, whose fsspec path is `box/a`, `url_prefix` is
    the URL without `/a`, and `path_prefix` is `box`.
    """

    url_prefix: str
    path_prefix: str
    chain: str
    """The rest of a chained URL, such as `::s3://bucket/corpus.zip`."""

    @classmethod
    def from_url(cls, url: str, path: str) -> "UrlRoot | None":
        """Return the root of `url`, which fsspec parsed to `path`, or None if it has no scheme."""
        if not (match := _URL_PATTERN.fullmatch(url)):
            return None
        url_path, path = (match["path"] or "").rstrip("/"), path.rstrip("/")
        if not path.endswith(url_path):
            return None
        return cls(match["prefix"], path.removesuffix(url_path), match["chain"] or "")

    def format_url(self, path: str) -> str | None:
        """Return the URL of the fsspec path `path`, or None if it is outside this root."""
        if not f"{path}/".startswith(f"{self.path_prefix}/"):
            return None
        return self.url_prefix + path.removeprefix(self.path_prefix) + self.chain


def remove_password(url: str) -> str:
    return _PASSWORD_PATTERN.sub(r"\1@", url)
