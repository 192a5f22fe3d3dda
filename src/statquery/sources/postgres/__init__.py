"""A table in PostgreSQL: read once as a stream, or asked for aggregates alone."""

from statquery.sources.postgres.address import Postgres, postgres

__all__ = ["Postgres", "postgres"]
