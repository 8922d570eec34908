"""Binds the files in page/ into one HTML document that loads nothing."""

import html
import secrets
from base64 import b64encode
from importlib.resources import files
from string import Template

import msgspec

_PAGE = files(__package__) / "page"


def document(entry: str, title: str, data: object) -> str:
    """Runs the module `entry`, which finds `data` in the element of that id."""
    modules = {f"page/{name}": _address(name, text) for name, text in _texts(".js").items()}
    return Template(_texts(".html")["index.html"]).substitute(
        title=html.escape(title),
        nonce=secrets.token_hex(16),
        connect="'self'" if entry == "served" else "'none'",
        style="\n".join(_texts(".css").values()),
        modules=_json({"imports": modules}),
        data=_json(data),
        entry=entry,
    )


def _texts(suffix: str) -> dict[str, str]:
    found = sorted((file for file in _PAGE.iterdir() if file.name.endswith(suffix)), key=lambda file: file.name)
    return {file.name: file.read_text(encoding="utf-8") for file in found}


def _address(name: str, module: str) -> str:
    named = f"{module}\n//# sourceURL=page/{name}"
    return f"data:text/javascript;charset=utf-8;base64,{b64encode(named.encode()).decode()}"


def _json(value: object) -> str:
    # No name may end the script element that holds it.
    return msgspec.json.encode(value).decode().replace("<", r"\u003c")
