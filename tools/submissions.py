"""Turn paths, including Canvas and Moodle downloads, into one submission for each student."""

import io
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import archives
from archives import Entry, SubmissionError
from cli import UserError

LEARNER_NAME = "qfl.py"
MAX_ARCHIVE_DEPTH = 3
MAX_ARCHIVE_COUNT = 20
LISTED_FILE_COUNT = 5
UNSUPPORTED_SUFFIXES = {
    ".7z": " (only zip and tar can be unpacked)",
    ".rar": " (only zip and tar can be unpacked)",
    ".ipynb": " (a notebook cannot be imported)",
}
CANVAS_NAME = re.compile(
    r"(?P<name>.+?)_(?:LATE_)?(?P<user>\d+)_(?:(?P<upload>\d+)_|(?=(?:text|link)\.html$))"
    r"(?P<file>.+)"
)
CANVAS_COPY_NUMBER = re.compile(r"-(\d+)(?=(?:\.[A-Za-z]\w*)+$)")  # As in qfl-1.py.
MOODLE_NAME = re.compile(r"(?P<name>.+)_(?P<user>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)")
PYTHON_SUFFIX = re.compile(r"\.py(\.txt)?$", re.IGNORECASE)  # Notepad appends the ".txt".


@dataclass(frozen=True)
class Submission:
    """One student's files. A lone Python file is the first entry, and may have any name."""

    name: str
    entries: Sequence[Entry]
    is_lone_file: bool = False
    import_directory: Path | None = None  # Where a lone file's helpers are.

    def unpack(self, directory: Path) -> Path:
        """Copy the files into `directory`, and return the learner's path."""
        if self.is_lone_file:
            learner, *siblings = self.entries
            entries = [learner, *select_mentioned(learner, siblings)]
        else:
            learner, entries = find_learner(self.entries)
        # Written last, an exact name takes precedence over one that is normalized to it.
        others = sorted(entries, key=lambda entry: normalize_name(entry) == entry)
        archives.write_entries(map(normalize_name, others), directory)
        archives.write_entries([normalize_name(learner)], directory)
        return directory.joinpath(*normalize_name(learner).parts)


# ---------------------------------------------------------------- Within one student


def normalize_name(entry: Entry) -> Entry:
    name = PYTHON_SUFFIX.sub(".py", entry.parts[-1])
    name = LEARNER_NAME if name.lower() == LEARNER_NAME else name
    return entry._replace(parts=(*entry.parts[:-1], name))


def is_learner(entry: Entry) -> bool:
    return entry.open is not None and normalize_name(entry).parts[-1] == LEARNER_NAME


def read_or_empty(entry: Entry) -> bytes:
    """For classifying files. The error is reported when the submission is unpacked."""
    try:
        return entry.read_bytes()
    except SubmissionError:
        return b""


def select_mentioned(learner: Entry, siblings: Sequence[Entry]) -> list[Entry]:
    """Return the siblings that the learner's source imports or names, such as data files."""
    source = read_or_empty(learner).decode(errors="replace")
    import_lines = re.findall(r"^\s*(?:from|import)\b.*", source, re.MULTILINE)
    modules = {f"{word}.py" for word in re.findall(r"\w+", " ".join(import_lines))}
    return [e for e in siblings if e.parts[0] in source or normalize_name(e).parts[0] in modules]


def find_learner(entries: Sequence[Entry]) -> tuple[Entry, list[Entry]]:
    """Return the shallowest qfl.py and all the files, opening archives until one is found."""
    files, errors, archive_count = [entry for entry in entries if entry.open], [], 0
    for _ in range(MAX_ARCHIVE_DEPTH):
        if any(map(is_learner, files)):
            break
        for archive in [entry for entry in files if archives.is_archive(entry.parts[-1])]:
            files.remove(archive)
            archive_count += 1
            if archive_count > MAX_ARCHIVE_COUNT:
                raise SubmissionError(f"no {LEARNER_NAME} in {MAX_ARCHIVE_COUNT} archives")
            try:
                content = io.BytesIO(archive.read_bytes())
                members = archives.list_archive(content, "/".join(archive.parts))
            except SubmissionError as error:
                errors.append(str(error))
            else:
                files += [Entry(archive.parts + m.parts, m.open) for m in members if m.open]
    learners = list(filter(is_learner, files))
    if not learners:
        raise SubmissionError("; ".join(errors) or describe_missing_learner(files))
    # Between files of one depth, the exact name is preferred.
    ranks = [(len(entry.parts), entry.parts[-1] != LEARNER_NAME) for entry in learners]
    best_rank = min(ranks)
    learners = [entry for entry, rank in zip(learners, ranks, strict=True) if rank == best_rank]
    if len({entry.read_bytes() for entry in learners}) > 1:
        paths = ", ".join("/".join(entry.parts) for entry in learners[:LISTED_FILE_COUNT])
        raise SubmissionError(f"{len(learners)} files named {LEARNER_NAME}: {paths}")
    return learners[0], files


def describe_missing_learner(files: Sequence[Entry]) -> str:
    descriptions = []
    for entry in files[:LISTED_FILE_COUNT]:
        path = "/".join(entry.parts)
        descriptions.append(path + UNSUPPORTED_SUFFIXES.get(Path(path).suffix.lower(), ""))
    if len(files) > LISTED_FILE_COUNT:
        descriptions.append(f"{len(files) - LISTED_FILE_COUNT} more")
    found = "; found " + ", ".join(descriptions) if files else ""
    return f"no files named {LEARNER_NAME}{found}"


# ------------------------------------------------------------------ Within one class


def match_course_site(name: str) -> re.Match[str] | None:
    return MOODLE_NAME.fullmatch(name) or CANVAS_NAME.fullmatch(name)


def group_by_top_level(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.parts[0]].append(entry)
    return groups


def remove_top_level(entries: Sequence[Entry]) -> list[Entry]:
    return [entry._replace(parts=entry.parts[1:]) for entry in entries if entry.parts[1:]]


def count_students(entries: Sequence[Entry]) -> int:
    """Count the top-level names that look like work other than a top-level qfl.py's."""
    own = [entry for entry in entries if len(entry.parts) == 1 and is_learner(entry)]
    python_files = [entry for entry in entries if PYTHON_SUFFIX.search(entry.parts[0])]
    helpers = select_mentioned(own[0], python_files) if own else []
    excluded_names = {entry.parts[0] for entry in own + helpers}

    def is_student(name: str, group: Sequence[Entry]) -> bool:
        if match_course_site(name) or any(
            is_learner(entry) or archives.is_archive(entry.parts[-1]) for entry in group
        ):
            return True
        return bool(PYTHON_SUFFIX.search(name)) and b"def q_learn" in read_or_empty(group[0])

    groups = group_by_top_level(entries).items()
    return sum(is_student(name, group) for name, group in groups if name not in excluded_names)


def group_course_site_files(entries: Sequence[Entry]) -> list[Submission]:
    """Group Canvas's and Moodle's entries by student, and restore the files' names."""
    uploads = defaultdict(list)
    for entry in entries:
        match = match_course_site(entry.parts[0])
        assert match is not None
        file_name, version = match["file"], (0, 0)
        if match.re is CANVAS_NAME:
            copy_number = CANVAS_COPY_NUMBER.search(file_name)
            version = int(match["upload"] or 0), int(copy_number[1]) if copy_number else 0
            file_name = CANVAS_COPY_NUMBER.sub("", file_name)
        parts = (() if archives.is_ignored(file_name or ".") else (file_name,)) + entry.parts[1:]
        uploads[f"{match['name']}_{match['user']}"].append((version, entry._replace(parts=parts)))
    submissions = []
    for name, versions in uploads.items():
        versions.sort(key=lambda upload: (upload[0], upload[1].parts[-1:] == (LEARNER_NAME,)))
        latest = {normalize_name(entry).parts: entry for _, entry in versions if entry.parts}
        submissions.append(Submission(name, list(latest.values())))
    return submissions


def split_class(entries: Sequence[Entry], directory: Path | None) -> list[Submission]:
    """Return a submission for each student, and for each other top-level file or directory."""
    submissions, course_site_entries = [], []
    loose_files = [entry for entry in entries if len(entry.parts) == 1 and entry.open]
    for name, group in group_by_top_level(entries).items():
        if match_course_site(name):
            course_site_entries += group
        elif group[0] not in loose_files:
            submissions.append(Submission(name, remove_top_level(group)))
        elif PYTHON_SUFFIX.search(name):
            submissions.append(Submission(name, [group[0], *loose_files], True, directory))
        elif not name.lower().endswith(".csv"):  # A CSV file here holds earlier grades.
            submissions.append(Submission(name, group))
    return submissions + group_course_site_files(course_site_entries)


def split_listing(name: str, entries: Sequence[Entry], directory: Path | None) -> list[Submission]:
    """Return the students in a directory or, if `directory` is None, in an archive."""
    groups, inner_entries = group_by_top_level(entries), remove_top_level(entries)
    student_count = count_students(entries)
    has_learner = any(is_learner(entry) for entry in entries if len(entry.parts) == 1)
    if student_count == 0 and (has_learner or directory is None):
        return [Submission(name, entries)]
    if len(groups) == 1 and inner_entries and not match_course_site(entries[0].parts[0]):
        inner_name = entries[0].parts[0]
        is_download = any(match_course_site(entry.parts[0]) for entry in inner_entries)
        if directory is None:
            return split_listing(name, inner_entries, None)
        if is_download or count_students(inner_entries) > 1:
            return split_listing(inner_name, inner_entries, directory / inner_name)
    return split_class(entries, directory)


# ---------------------------------------------------------------------- From paths


def load_lone_file(path: Path) -> Submission:
    directory = path.absolute().parent.resolve()
    siblings = [archives.make_file_entry(file) for file in directory.iterdir() if file.is_file()]
    return Submission(path.name, [archives.make_file_entry(path), *siblings], True, directory)


def load_path(path: Path, excluded_paths: Collection[Path]) -> list[Submission]:
    name = Path(os.path.abspath(path)).name
    if path.is_dir():
        directory = path.resolve()
        entries = archives.list_directory(directory)
        entries = [entry for entry in entries if directory / entry.parts[0] not in excluded_paths]
        if not entries:
            raise UserError(f"{path} is an empty directory")
        return split_listing(name, entries, directory)
    if archives.is_archive(name):
        try:  # The file stays open while its entries are in use.
            return split_listing(name, archives.list_archive(path.open("rb"), name), None)
        except SubmissionError:
            return [Submission(name, [archives.make_file_entry(path)])]  # Its row gives the cause.
    if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
        return [Submission(name, [archives.make_file_entry(path)])]
    return [load_lone_file(path)]


def find_submissions(
    paths: Sequence[Path], excluded_paths: Sequence[Path] = ()
) -> list[Submission]:
    """Return the submissions under distinct names. `excluded_paths` are the teacher's own files."""
    found: list[tuple[Path, Submission]] = []
    course_site_entries = []
    for path in {os.path.abspath(path): path for path in paths}.values():
        if not path.exists():
            raise UserError(f"{path} does not exist")
        if not match_course_site(path.name):
            submissions = load_path(path, {excluded.resolve() for excluded in excluded_paths})
            found += [(path, submission) for submission in submissions]
        elif path.is_dir():
            children = [Entry(()), *archives.list_directory(path)]
            course_site_entries += [Entry((path.name, *e.parts), e.open) for e in children]
        else:
            course_site_entries.append(archives.make_file_entry(path))
    found += [(Path(), submission) for submission in group_course_site_files(course_site_entries)]
    counts = Counter(submission.name for _, submission in found)
    named = {}
    for path, submission in found:
        name = submission.name
        if counts[name] > 1:
            name = str(path if path.name == name else path / name)
        named[name] = replace(submission, name=name)
    return list(named.values())


def find_one_submission(path: Path) -> Submission:
    """Return the learner in a file, a student's directory or a student's archive."""
    if path.is_dir():
        return Submission(str(path), archives.list_directory(path))
    submissions = find_submissions([path])
    if len(submissions) != 1:
        raise UserError(f"{path} holds {len(submissions)} submissions, not 1")
    return replace(submissions[0], name=str(path))
