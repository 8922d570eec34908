"""Rows of JSON, CSV and Parquet files as people save them, each under the column names of a layout."""
