"""The documented project's manifest, as another dbt or adapter would have written it."""

import json


def edited(nights, folder, edit):
    folder.mkdir()
    manifest = json.loads((nights / "documented/manifest.json").read_text())
    edit(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def on_snowflake(manifest):
    """Its adapter does not quote names."""
    manifest.update(json.loads(json.dumps(manifest).replace('\\"', "")))
    manifest["metadata"]["adapter_type"] = "snowflake"
