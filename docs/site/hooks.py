"""Adapt pages that are written for a repository's viewer to MkDocs."""

import re

SOURCE_LINK = re.compile(r"\[[^\]]*\]\((?:\.\./)+(src/[^)]*)\)")
CODE = re.compile(r"`[^`\n]*`")


def on_page_markdown(markdown, **_):
    # The site does not hold the source, so a link into it becomes its path.
    markdown = SOURCE_LINK.sub(r"`\1`", markdown)
    # In a table's code, GitHub needs a bar escaped, and MkDocs would show the backslash.
    return CODE.sub(lambda code: code[0].replace(r"\|", "|"), markdown)
