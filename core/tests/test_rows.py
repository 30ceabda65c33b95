import pytest

from shellquay.output.rows import compact, fit

ROWS = [{"n": n} for n in range(1000)]
TABLE = {f"key{n}": {"n": n} for n in range(1000)}


def unmasked(data):
    return data


@pytest.mark.parametrize(
    ("build", "rows", "path"),
    [
        (lambda rows: rows, ROWS, None),
        (lambda rows: rows, TABLE, None),
        (lambda rows: {"version": 1, "items": rows, "kind": "List"}, ROWS, "/items"),
        (lambda rows: {"a/b": {"tags": [1], "hits": rows}, "took": 3}, TABLE, "/a~1b/hits"),
        (lambda rows: {"devices": [{"name": "sda", "children": rows}]}, ROWS, "/devices/0/children"),
    ],
)
@pytest.mark.parametrize("limit", range(200, 210))
def test_as_many_whole_rows_as_fit_are_kept(build, rows, path, limit):
    def first(count):
        return build(rows[:count] if isinstance(rows, list) else dict(list(rows.items())[:count]))

    data, meta = fit(build(rows), limit, unmasked)
    assert (data, meta["rows_total"], meta.get("path")) == (first(meta["rows_kept"]), 1000, path)
    assert len(compact(data)) <= limit < len(compact(first(meta["rows_kept"] + 1)))


def test_a_second_large_list_is_omitted_and_counted():
    data, meta = fit({"a": ROWS, "b": ROWS[:900], "ok": True}, 35, unmasked)
    assert data == {"a": ROWS[:2], "ok": True}
    assert meta == {"rows_total": 1000, "rows_kept": 2, "path": "/a", "keys_omitted": 1}


@pytest.mark.parametrize("data", ["x" * 200, [{"id": 1, "text": "x" * 200}], {"items": ["x" * 200, "y"]}])
def test_no_row_fits(data):
    assert fit(data, 100, unmasked) is None


def test_the_limit_applies_to_the_masked_rows():
    assert fit(["x" * 50] * 5, 60, lambda rows: ["*" for _ in rows]) == (["*"] * 5, None)
    longer = fit(["x"] * 5, 30, lambda rows: ["*" * 10 for _ in rows])
    assert longer == (["*" * 10] * 2, {"rows_total": 5, "rows_kept": 2})


def test_later_rows_are_not_searched():
    searched = []
    fit(ROWS, 100, lambda rows: searched.append(len(compact(rows))) or rows)
    assert sum(searched) < 120


def test_masking_sees_short_keys_that_were_cut():
    def mask(data):
        return data | {"data": "*"} if data.get("kind") == "Secret" else data

    data, _ = fit({"data": "hidden", **dict.fromkeys(TABLE, 1), "kind": "Secret"}, 25, mask)
    assert data == {"data": "*", "key0": 1}
