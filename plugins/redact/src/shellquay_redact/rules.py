"""The built-in rules. Where two find the same bytes, the later one names the kind."""

from shellquay_redact import (
    calls,
    credentials,
    kubernetes,
    markup,
    named_values,
    private_keys,
    records,
    sql,
    tables,
    tokens,
)

_MODULES = (tables, markup, sql, records, named_values, calls, credentials, kubernetes, private_keys, tokens)
RULES = [rule for module in _MODULES for rule in module.RULES]
