"""A workspace's catalog of workflows, node code and triggers."""

from headrace_streams.deciders.workflows.catalog import CatalogDecider

DECIDERS = (CatalogDecider(),)
