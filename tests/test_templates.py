from tests.paths import REPOSITORY


def test_templates_keep_to_the_width_of_the_code():
    """djLint has no rule for this."""
    templates = list((REPOSITORY / "templates").rglob("*.html"))
    too_wide = [path.name for path in templates if max(map(len, path.read_text().splitlines())) > 120]
    assert (bool(templates), too_wide) == (True, [])
