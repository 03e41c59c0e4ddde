"""Points a public view at another query in place, so that users' grants and views survive."""

import psycopg
import sqlalchemy as sa

from headrace_schemas.errors import Code, Refused

_COLUMNS = """
SELECT a.attname, format_type(a.atttypid, a.atttypmod)
    || CASE WHEN a.attcollation = 0 THEN '' ELSE ' COLLATE ' || a.attcollation::regcollation END
FROM pg_attribute a
JOIN pg_class c ON c.oid = a.attrelid
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = %s AND c.relname = %s AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attnum
"""


def names(connection: sa.Connection, schema: str) -> list[str]:
    listed = "SELECT viewname FROM pg_views WHERE schemaname = %s ORDER BY 1"
    return list(connection.exec_driver_sql(listed, (schema,)).scalars())


def point(connection: sa.Connection, schema: str, name: str, source: str | None) -> None:
    """Makes the view show the one of the same name in `source`, or with None no rows.

    PostgreSQL lets a view only gain columns at its end, so those that `source` lacks are null.
    """
    quote = connection.dialect.identifier_preparer.quote_identifier
    had = _columns(connection, schema, name)
    has = _columns(connection, source, name) if source else {}
    if not had and not has:
        return
    columns = [quote(c) if c in has else f"NULL::{had[c]} AS {quote(c)}" for c in had | has]
    rows = f"FROM {quote(source)}.{quote(name)}" if source else "WHERE false"
    view = f"{quote(schema)}.{quote(name)}"
    try:
        connection.exec_driver_sql(
            f"CREATE OR REPLACE VIEW {view} AS SELECT {', '.join(columns)} {rows}"
        )
    except sa.exc.ProgrammingError as error:
        if not isinstance(error.orig, psycopg.errors.InvalidTableDefinition):
            raise
        remedy = f"give the column a new name, or run DROP VIEW {schema}.{name} and try again"
        raise Refused(Code.MISCONFIGURED, f"{error.orig}: {remedy}") from None


def _columns(connection: sa.Connection, schema: str, name: str) -> dict[str, str]:
    return {row[0]: row[1] for row in connection.exec_driver_sql(_COLUMNS, (schema, name))}
