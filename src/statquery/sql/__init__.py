"""Expressions and hypotheses as SQL, built with SQLGlot."""

from statquery.sql.dialects import DIALECTS
from statquery.sql.hypotheses import to_sql
from statquery.sql.scalar import Renderer

__all__ = ["DIALECTS", "Renderer", "to_sql"]
