"""The routes: one module for each part of the API, and one for the page."""
