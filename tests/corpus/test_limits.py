"""The cost of reading follows the content: checked in a child process, under caps."""

import gzip
import io
import json
import re
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

PROGRAM = """
import resource, sys
from dist_textgraph.config.data import DataSettings
from dist_textgraph.corpus.reader import get_document_columns, read_source
from dist_textgraph.corpus.sources import find_sources
from dist_textgraph.errors import InputError

resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
settings = DataSettings()
try:
    (source,) = find_sources(sys.argv[1], settings)
    print(sum(map(len, read_source(source, get_document_columns(settings), settings))), "rows")
except InputError as error:
    print(error)
peak_kb = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
assert peak_kb < 700_000, peak_kb
"""


def write_wide_csv(path):
    names = [f"a rather long column name {index}" for index in range(10_000)]
    path.write_text(",".join([*names, "text"]) + "\n" + ("0," * 10_000 + "a\n") * 60)


def write_escaped_jsonl(path):
    path.write_text(json.dumps({"text": "привет " * 1_000_000}))


def write_inch_tsv(path):
    path.write_text("label\ttext\n" + '15"\t"great screen\n' * 50_000)


def write_sparse_workbook(path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["text", *map(str, range(100))])
    workbook.active["A1048576"] = "a"
    workbook.save(path)


def write_shared_string_workbook(path):
    """Write 500 cells that refer to one 4 MB string. openpyxl itself only writes inline strings."""
    workbook = openpyxl.Workbook()
    for row in [["text", "notes"]] + [["a", "xxxx"]] * 500:
        workbook.active.append(row)
    workbook.save(buffer := io.BytesIO())
    content_type = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    override = f'<Override PartName="/xl/strings.xml" ContentType="{content_type}"/></Types>'
    namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            xml = source.read(name).decode()
            xml = xml.replace('t="inlineStr"><is><t>xxxx</t></is>', 't="s"><v>0</v>')
            xml = re.sub(r"<Override[^>]*sharedStrings[^>]*>", "", xml)
            target.writestr(name, xml.replace("</Types>", override))
        assert target.read("xl/worksheets/sheet1.xml").count(b't="s"') == 500
        shared_string = f"<si><t>{'x' * 4_000_000}</t></si>"
        target.writestr("xl/strings.xml", f'<sst xmlns="{namespace}">{shared_string}</sst>')


def write_dictionary_parquet(path):
    texts = pa.DictionaryArray.from_arrays(pa.array([0] * 2000), pa.array(["x" * 500_000]))
    pq.write_table(pa.table({"text": texts}), path, store_schema=False)


def write_csv_record_of_many_lines(path):
    path.write_bytes(gzip.compress(b"text,label\n" + (b"ab," * 1000 + b'"\n",') * 40_000, 1))


def write_json_record_of_many_lists(path):
    path.write_bytes(gzip.compress(b'{"text": "a", "x": [' + b"[]," * 10**7 + b"0]}", 1))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("name", "write_input", "expected"),
    [
        ("a.csv", write_wide_csv, "60 rows"),
        ("a.jsonl", write_escaped_jsonl, "1 rows"),
        ("a.tsv", write_inch_tsv, "50000 rows"),
        ("a.xlsx", write_sparse_workbook, "1 rows"),
        ("a.xlsx", write_shared_string_workbook, "500 rows"),
        ("a.parquet", write_dictionary_parquet, "2000 rows"),
        ("a.csv.gz", write_csv_record_of_many_lines, "line 2 is over the limit of 100,000 cells"),
        ("a.jsonl.gz", write_json_record_of_many_lists, "line 1 has over 4,194,304 characters"),
    ],
)
def test_reading_stays_under_caps(tmp_path, name, write_input, expected):
    write_input(tmp_path / name)
    command = [sys.executable, "-c", PROGRAM, tmp_path / name]
    assert expected in subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
