"""CSV files for the tests of Higgs tables."""

STRENGTH_TABLE = """\
id,production,decay,mu,err_down,err_up
a,ggF,gammagamma,1.2,0.2,0.2
b,VBF+WH,ZZ,0.8,0.3,0.3
"""
CORRELATION_MATRIX = "id,a,b\na,1,0.4\nb,0.4,1\n"
LIMIT_TABLE = "channel,observed,expected\nWW,2.5,2.0\ntaus,3.1,4.2\n"
LIMIT_SCAN_TABLE = """\
channel,Mass (GeV),observed,expected
A,100,1,2
A,200,4,8
B,150,3,3
B,300,5,5
"""


def write_text_file(directory, text, name="table.csv"):
    """Write `text` without translating its line endings, and return the path."""
    path = directory / name
    path.write_bytes(text.encode())
    return path


def write_lines(directory, *lines, name="table.csv"):
    return write_text_file(directory, "".join(f"{line}\n" for line in lines), name)


def format_csv_line(cells, separator=","):
    return separator.join(str(cell) for cell in cells)
