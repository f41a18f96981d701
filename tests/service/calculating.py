"""What a user does on the calculator's page."""

import re

from playwright.sync_api import expect

PATIENT = {"age": "70", "asa": "III", "urgency": "urgent", "severity": "xmajor", "specialty": "colorectal"}
PATIENT |= {"cancer": "yes"}


def question(page, name):
    return page.locator(f"[data-input={name}]:visible")


def answer(page, **answers):
    for name, value in answers.items():
        box = question(page, name)
        if (choice := box.locator(f'[type=radio][value="{value}"]')).count():
            choice.check()
        elif box.locator("select.answer").count():
            box.locator("select").select_option(value)
        else:
            box.locator("input[type=text]").fill(value)


def choose_models(page, *names):
    page.locator("#models summary").click()
    for box in page.locator("#models input").all():
        if box.is_checked() != (box.get_attribute("value") in names):
            box.click()


def row(page, name):
    return page.locator(f'[data-model="{name}"]')


def settle(page):
    expect(page.locator("#results-body")).to_have_attribute("aria-busy", "false")


def put_on_record(page, name):
    settle(page)  # a click is lost if the results are replaced in the middle of it
    if not row(page, name).is_visible():
        page.locator("#others-summary").click()
    row(page, name).click()


def shown_risk(page):
    settle(page)
    return float(page.locator("#detail").get_attribute("data-risk"))


def printed_pages(page):
    """The most on either paper."""
    return max(len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) for paper in ("A4", "Letter"))
