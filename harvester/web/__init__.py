"""The page and the API: a thin layer over the questions. See docs/web.md."""

from importlib.util import find_spec

from harvester.errors import ConfigError, install_extra

if not all(map(find_spec, ("fastapi", "fastapi_offline", "pygraphviz", "uvicorn"))):
    raise ConfigError("the web page's packages are not installed", fix=install_extra("web"))
