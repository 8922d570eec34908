"""Parquet files, a manifest that commits them all or nothing, and a Delta log for other readers. See docs/store.md."""
