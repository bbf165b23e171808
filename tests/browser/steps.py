PASSWORD = "a long pass phrase"


def enter(page, email="owner@example.com"):
    """Fills in a set-up, invitation or sign-in form, by keyboard."""
    page.get_by_label("Email").fill(email)
    page.get_by_label("Password").fill(PASSWORD)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    return page


def click(page, name, role="link"):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).first.click()


def submit(page, button, **fields):
    for name, value in fields.items():
        field = page.locator(f"main [name={name}]")
        if field.evaluate("each => each.tagName") == "SELECT":
            field.select_option(value)
        else:
            field.fill(value)
    click(page, button, "button")


def invited(owner, open_page, tenant, role):
    owner.goto(f"/t/{tenant}/settings/members")
    click(owner, "Invite someone")
    submit(owner, "Create the link", note=role, role=role)
    return enter(open_page(owner.locator("pre").inner_text()), f"{role}@example.com")
