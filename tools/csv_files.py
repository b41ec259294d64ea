"""Write CSV files that spreadsheets open safely, and merge rows into a file of grades."""

import contextlib
import csv
import fcntl
import io
import os
import re
import shutil
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cli
from cli import UserError
from grade_rows import GradeRow

FORMULA_PREFIXES = tuple("=+-@")
DELIMITERS = ",;\t"  # Spreadsheets use a semicolon where the decimal mark is a comma.
KEY_COLUMNS = "submission", "model"
NUMERIC_COLUMNS = GradeRow._fields[3:]


def format_cell(value: object, decimal_mark: str = ".") -> str:
    if isinstance(value, float):
        return f"{value:.6f}".replace(".", decimal_mark)
    text = "" if value is None else cli.escape_text(str(value), "utf-8")
    return "'" + text if text.lstrip().startswith(FORMULA_PREFIXES) else text


def write_table(path: Path, rows: Iterable[Sequence[str]], delimiter: str = ",") -> None:
    """Replace the file atomically, so that a kill or a full disk never truncates it."""
    path = path.resolve()
    temporary_path = path.with_name(f".{path.name}.tmp")
    try:
        with cli.name_file_in_errors(path):
            # Excel needs the byte-order mark to read UTF-8.
            with temporary_path.open("w", encoding="utf-8-sig", newline="") as file:
                csv.writer(file, delimiter=delimiter).writerows(rows)
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, temporary_path)
            temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextlib.contextmanager
def lock_parent_directory(path: Path) -> Iterator[None]:
    """Exclude other commands. The file itself cannot be locked, since each write replaces it."""
    descriptor = os.open(path.resolve().parent, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def create_table(path: Path, header: Sequence[str], hint: str = "") -> Iterator[None]:
    """Reserve a new file by writing its header. It is deleted again if no row follows."""
    cli.check_output_path("--csv", path)
    with lock_parent_directory(path):
        if path.exists() and (not path.is_file() or path.stat().st_size):
            raise UserError(f"--csv {path} exists: choose a new name{hint}")
        write_table(path, [header])
        initial_content = path.read_bytes()
    try:
        yield
    finally:
        with lock_parent_directory(path), contextlib.suppress(FileNotFoundError):
            if path.read_bytes() == initial_content:
                path.unlink()


def normalize_key(cell: str) -> str:
    """Undo what a spreadsheet may do to a name: it drops the apostrophe and leading zeros."""
    text = unicodedata.normalize("NFC", cell).strip().removeprefix("'").removeprefix("./")
    return str(int(text)) if re.fullmatch(r"[0-9]{1,100}", text) else text


class GradesTable:
    """A file of grades, with every cell as it was saved. Missing columns are appended."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.delimiter, self.rows, self.header_index = self._read_rows()
        header = self.rows[self.header_index]
        header += [""] * (max(map(len, self.rows)) - len(header))  # Columns with no name.
        names = [cell.strip().lower() for cell in header]
        for name in GradeRow._fields:
            if names.count(name) > 1:
                raise UserError(f"--csv {path}: the column {name!r} appears twice")
            if name not in names:
                names.append(name)
                header.append(name)
        self.columns = {name: names.index(name) for name in GradeRow._fields}
        self.data_rows = self.rows[self.header_index + 1 :]
        for cells in filter(None, self.data_rows):
            cells += [""] * (len(header) - len(cells))
        numbers = [row[self.columns[n]] for row in self.data_rows if row for n in NUMERIC_COLUMNS]
        self.decimal_mark = "," if any(re.fullmatch(r"-?\d*,\d+", n) for n in numbers) else "."

    def _read_rows(self) -> tuple[str, list[list[str]], int]:
        try:
            text = self.path.read_bytes().decode("utf-8-sig")
        except UnicodeDecodeError as error:
            cause = f"byte {error.start} is not UTF-8; save the file as CSV UTF-8"
            raise UserError(f"--csv {self.path}: {cause}") from error
        cause = f"no header row has the columns {' and '.join(KEY_COLUMNS)}"
        for delimiter in DELIMITERS:
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
            rows: list[list[str]] = []
            header_index = None
            try:
                for cells in reader:
                    if header_index is None and set(KEY_COLUMNS) <= {
                        c.strip().lower() for c in cells
                    }:
                        header_index = len(rows)
                    rows.append(cells)
            except csv.Error as error:
                cause = cause if header_index is None else f"line {reader.line_num}: {error}"
            else:
                if header_index is not None:
                    return delimiter, rows, header_index
        raise UserError(f"--csv {self.path}: {cause}")

    def find_row(self, submission: str, model: str) -> list[str] | None:
        """Return the cells of a submission's row. Its exact name takes precedence."""
        key = [format_cell(submission), format_cell(model)]
        for normalize in str, normalize_key:
            matches = [
                cells
                for cells in filter(None, self.data_rows)
                if [normalize(cells[self.columns[name]]) for name in KEY_COLUMNS]
                == list(map(normalize, key))
            ]
            if len(matches) > 1:
                cause = f"{len(matches)} rows have submission {submission!r} and model {model!r}"
                raise UserError(f"--csv {self.path}: {cause}")
            if matches:
                return matches[0]
        return None

    def append_row(self) -> list[str]:
        self.data_rows.append([""] * len(self.rows[self.header_index]))
        return self.data_rows[-1]

    def sort_by_rank(self, model_names: Sequence[str]) -> None:
        model_ranks = {format_cell(name): rank for rank, name in enumerate(model_names)}

        def get_sort_key(cells: list[str]) -> tuple[int, bool, float, str]:
            name, model, rate = (cells[self.columns[n]] for n in (*KEY_COLUMNS, "win_rate"))
            win_rate = float(rate) if re.fullmatch(r"\d\.\d+", rate) else 0.0
            return model_ranks.get(model, len(model_ranks)), not rate, -win_rate, name

        self.data_rows = sorted(filter(None, self.data_rows), key=get_sort_key)

    def save(self) -> None:
        write_table(self.path, self.rows[: self.header_index + 1] + self.data_rows, self.delimiter)


def save_grade(path: Path, row: GradeRow, is_update: bool, model_names: Sequence[str]) -> bool:
    """Merge `row` into the file as it is now. Return whether it replaced a row.

    An update keeps the teacher's order of rows. A new file is kept in ranked order.
    """
    with lock_parent_directory(path):
        table = GradesTable(path)
        old_cells = table.find_row(row.submission, row.model) if is_update else None
        cells = old_cells or table.append_row()
        for name, value in row._asdict().items():
            cells[table.columns[name]] = format_cell(value, table.decimal_mark)
        if not is_update:
            table.sort_by_rank(model_names)
        table.save()
    return old_cells is not None
