import openpyxl
import pytest

from dist_textgraph.errors import InputError
from tests.support.input_files import read_labeled_texts, read_rows, read_texts


def write_workbook(path, **cells_by_sheet):
    workbook = openpyxl.Workbook()  # The default sheet stays empty.
    for name, cells in cells_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for address, value in cells.items():
            sheet[address] = value
    workbook.save(path)
    return path


def test_table_is_found_among_sheets_and_below_title(tmp_path, caplog):
    cells = {"B2": "Export", "C4": "ID", "D4": "Text", "C5": 7, "D5": "a", "C7": 8}
    path = write_workbook(tmp_path / "a.xlsx", Notes={"A1": "About"}, Data=cells)
    assert read_rows(path) == [("7", "a", None, None), ("8", "", None, None)]
    assert "only the sheet 'Data'" in caplog.text
    with pytest.raises(InputError, match="row 9 has a blank id"):
        read_rows(write_workbook(path, Data=cells | {"D9": "b"}))


def test_merged_cell_applies_to_each_spanned_row(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [(), ("label", "text"), ("x", "a"), (None, "b"), (None, "c")]:
        workbook.active.append([None, *row])
    workbook.active.merge_cells("B3:B4")
    workbook.save(tmp_path / "a.xlsx")
    assert read_labeled_texts(tmp_path) == [("a", "x"), ("b", "x"), ("c", None)]


def test_multiple_eligible_sheets_require_sheet_setting(tmp_path):
    path = write_workbook(
        tmp_path / "a.xlsx", A={"A1": "text", "A2": "a"}, B={"A1": "text", "A2": "b"}
    )
    with pytest.raises(InputError, match=r"--set data\.sheet="):
        read_rows(path)
    assert read_texts(path, sheet="b") == ["b"]
    with pytest.raises(InputError, match=r"no sheet named 'C'.*'A', 'B'"):
        read_rows(path, sheet="C")
