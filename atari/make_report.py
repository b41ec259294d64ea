"""Turn Seaquest's report into the PDF that the assignment asks for."""

import argparse
import contextlib
import importlib.resources
import sys
from pathlib import Path

import markdown
from fpdf import FPDF, TextStyle

SEAQUEST = Path(__file__).resolve().parent / "seaquest"
sys.path.append(str(SEAQUEST))

import util  # noqa: E402

FONT_SIZE = 10
STYLED_TAGS = {
    "<img ": '<img width="100%" ',
    "<p>": '<p line-height="1.3">',
    "<table>": '<font size="8"><table cellpadding="0.3">',
    "</table>": "</table></font>",
    "<th>": '<th align="left">',
    "<td>": '<td align="left">',
}
# A PDF's own fonts lack Greek and most symbols. These come with matplotlib.
FONTS = {
    "text": ["DejaVuSerif", "DejaVuSerif-Bold", "DejaVuSerif-Italic", "DejaVuSerif-BoldItalic"],
    "code": ["DejaVuSansMono" + end for end in ("", "-Bold", "-Oblique", "-BoldOblique")],
}


def new_pdf() -> FPDF:
    folder = importlib.resources.files("matplotlib") / "mpl-data" / "fonts" / "ttf"
    pdf = FPDF(format="letter")
    for family, files in FONTS.items():
        for style, name in zip(("", "B", "I", "BI"), files, strict=True):
            pdf.add_font(family, style, str(folder / f"{name}.ttf"))
    pdf.set_fallback_fonts(["code"], exact_match=False)
    pdf.set_margin(20)
    pdf.add_page()
    pdf.set_font("text", size=FONT_SIZE)
    return pdf


def render(text: str) -> bytes:
    """Return Markdown as a PDF. Its pictures are found from the current folder."""
    pdf = new_pdf()
    known = {chr(code) for font in pdf.fonts.values() for code in getattr(font, "cmap", ())}
    for number, line in enumerate(text.splitlines(), 1):
        if unknown := [char for char in line if char not in known and not char.isspace()]:
            raise util.UserError(f"line {number} of the report: the font has no {unknown[0]!r}")
    html = markdown.markdown(text, extensions=["tables"])
    for plain, styled in STYLED_TAGS.items():
        html = html.replace(plain, styled)
    styles = {
        "h1": TextStyle(font_style="B", font_size_pt=16, b_margin=0.2),
        "h2": TextStyle(font_style="B", font_size_pt=12, t_margin=3, b_margin=0.3),
        "p": TextStyle(t_margin=0.1, b_margin=2.5),
        "code": TextStyle(font_family="code"),
        "pre": TextStyle(font_family="code"),
    }
    pdf.write_html(html, font_family="text", tag_styles=styles)
    return bytes(pdf.output())


def make_report(args: argparse.Namespace) -> None:
    if args.pdf.suffix != ".pdf" or not args.pdf.parent.is_dir():
        raise util.UserError("name a .pdf file in a folder that exists")
    with contextlib.chdir(SEAQUEST):
        try:
            text = Path("report.md").read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise util.UserError(f"save {SEAQUEST / 'report.md'} as UTF-8") from error
        content = render(text)
    util.write_atomically(args.pdf, content)


if __name__ == "__main__":
    parser = util.Parser(prog="report", description=__doc__)
    parser.add_argument("pdf", type=Path, help="the file to write")
    sys.exit(parser.run(make_report))
