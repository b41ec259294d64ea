"""Finding one submission for each student, in directories and in course sites' downloads."""

import io
import tarfile
import zipfile

import archives
import pytest
import submissions
from archives import SubmissionError
from helpers import write_files

LEARNER = "def q_learn(model, limit): pass"


def make_zip(contents):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def make_tar(contents, links=()):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, target in links:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
        for name, content in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content.encode()))
    return buffer.getvalue()


@pytest.fixture
def unpack_all(tmp_path):
    """Return each student's error, or the files beside their learner."""

    def unpack(*paths):
        results = {}
        for index, submission in enumerate(submissions.find_submissions(paths)):
            try:
                directory = submission.unpack(tmp_path / "unpacked" / str(index)).parent
                files = [path for path in directory.iterdir() if path.is_file()]
                results[submission.name] = {path.name: path.read_text() for path in files}
            except SubmissionError as error:
                results[submission.name] = str(error)
        return results

    return unpack


@pytest.fixture(params=["directory", "zip", "nested directory", "nested zip"])
def make_download(request, tmp_path):
    def write_download(contents):
        if "nested" in request.param:
            contents = {f"hw5/{name}": content for name, content in contents.items()}
        if "zip" in request.param:
            return write_files(tmp_path, {"download.ZIP": make_zip(contents)}) / "download.ZIP"
        return write_files(tmp_path / "download", contents)

    return write_download


def test_a_canvas_download(make_download, unpack_all):
    download = make_download(
        {
            "leeann_11_501_qfl.py": "old",
            "leeann_LATE_11_502_QFL-1.py": "new",
            "leeann_11_503_my_helper-2.PY": "helper",
            "leeann_12_504_qfl.py.txt": "same name",
            "diazbo_13_505_hw5.tar-1.gz": make_tar({"./hw5/qfl.py": "tar"}),
            "wucy_14_506_HW5.ZIP": make_zip(
                {"a/qfl.py": "zip", "__MACOSX/qfl.py": "", "a/._x": ""}
            ),
            "fordi_15_507_hw5.7z": "7z",
            "kimed_16_508_qfl.ipynb": "{}",
            "roy_fay_17_509_log.txt": "",
            "ng_18_510_hw5.zip": "truncated",
            "ott_19_text.html": "",
        }
    )
    missing = "no files named qfl.py; found "
    assert unpack_all(download) == {
        "leeann_11": {"qfl.py": "new", "my_helper.py": "helper"},
        "leeann_12": {"qfl.py": "same name"},
        "diazbo_13": {"qfl.py": "tar"},
        "wucy_14": {"qfl.py": "zip"},
        "fordi_15": missing + "hw5.7z (only zip and tar can be unpacked)",
        "kimed_16": missing + "qfl.ipynb (a notebook cannot be imported)",
        "roy_fay_17": missing + "log.txt",
        "ng_18": "cannot read hw5.zip: File is not a zip file",
        "ott_19": missing + "text.html",
    }


def test_a_moodle_download(make_download, unpack_all):
    download = make_download(
        {
            "Ann Lee_1_assignsubmission_file/qfl.py": "a",
            "Ann Lee_1_assignsubmission_onlinetext/onlinetext.html": "",
            "Bo Díaz_2_assignsubmission_file_/x.zip": make_zip(
                {"y.zip": make_zip({"qfl.py": "b"})}
            ),
            "Cy Wu_3_assignsubmission_file_qfl.py": "c",
        }
    )
    assert unpack_all(download) == {
        "Ann Lee_1": {"qfl.py": "a", "onlinetext.html": ""},
        "Bo Díaz_2": {"qfl.py": "b"},
        "Cy Wu_3": {"qfl.py": "c"},
    }


def test_a_stray_learner_does_not_hide_the_class(make_download, unpack_all):
    contents = {
        "qfl.py": LEARNER,
        "ann/qfl.py": "a",
        "bo.PY": "b",
        "cy.tgz": make_tar({"qfl.py": "c"}),
    }
    results = unpack_all(make_download(contents | {"di/log.txt": "", "grades.csv": ""}))
    assert results == {
        "qfl.py": {"qfl.py": LEARNER},
        "ann": {"qfl.py": "a"},
        "bo.PY": {"bo.py": "b"},
        "cy.tgz": {"qfl.py": "c"},
        "di": "no files named qfl.py; found log.txt",
    }


def test_a_students_directory_or_archive_is_one_submission(tmp_path, unpack_all):
    contents = {"qfl.py": "from learner import q_learn", "learner.py": LEARNER, "log.txt": ""}
    write_files(tmp_path / "ann", contents | {"package/__init__.py": ""})
    write_files(tmp_path, {"bo.zip": make_zip({f"hw5/{k}": v for k, v in contents.items()})})
    assert unpack_all(tmp_path / "ann", tmp_path / "bo.zip") == {
        "ann": contents,
        "bo.zip": contents,
    }
    assert (tmp_path / "unpacked" / "0" / "package" / "__init__.py").exists()


def test_late_canvas_files_are_grouped_when_named_one_by_one(tmp_path, unpack_all):
    write_files(tmp_path, {"ann_LATE_1_8_qfl.py": "a", "ann_LATE_1_9_helper.py": "b"})
    assert unpack_all(*tmp_path.glob("ann_*")) == {"ann_1": {"qfl.py": "a", "helper.py": "b"}}


def test_a_lone_file_takes_the_siblings_that_it_mentions(tmp_path, unpack_all):
    contents = {"a.py": "import helper\nopen('data.txt')", "helper.py": "", "data.txt": ""}
    assert unpack_all(write_files(tmp_path, contents | {"b.py": ""}) / "a.py") == {"a.py": contents}


def test_two_different_learners_are_ambiguous(tmp_path, unpack_all):
    write_files(tmp_path / "class", {"ann/a/qfl.py": "1", "ann/b/qfl.py": "2", "bo/qfl.py": ""})
    assert unpack_all(tmp_path / "class")["ann"] == "2 files named qfl.py: a/qfl.py, b/qfl.py"


def test_two_files_of_one_name_stay_distinct(tmp_path):
    write_files(tmp_path, {"old/qfl.py": "", "new/qfl.py": ""})
    paths = [tmp_path / "old" / "qfl.py", tmp_path / "new" / "qfl.py"]
    assert [s.name for s in submissions.find_submissions(paths)] == list(map(str, paths))


def test_an_archive_writes_nothing_outside_its_directory(tmp_path, unpack_all):
    outside = str(tmp_path / "outside")
    contents = {"qfl.py": "", "../../../outside": "", outside: "", "..\\..\\..\\outside": ""}
    tar = make_tar(contents | {"link/outside": ""}, links=[("link", str(tmp_path))])
    write_files(tmp_path / "class", {"ann.zip": make_zip(contents), "bo.tar.gz": tar})
    assert list(unpack_all(tmp_path / "class").values()) == [{"qfl.py": ""}] * 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["class", "unpacked"]


def test_an_oversized_submission_fails_alone(tmp_path, unpack_all, monkeypatch):
    monkeypatch.setattr(archives, "MAX_BYTES", 5000)
    contents = {"qfl.py": "", "a": "x" * 3000, "b": "x" * 3000}
    files = {"ann.zip": make_zip(contents), "bo.tgz": make_tar(contents), "cy/qfl.py": "x" * 5001}
    results = unpack_all(write_files(tmp_path / "class", files | {"di/qfl.py": ""}))
    assert results.pop("di") == {"qfl.py": ""}
    assert [" over 5,000 bytes" in message for message in results.values()] == [True] * 3
