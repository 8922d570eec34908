"""The catalogs, servers and files that lineage is published to."""
