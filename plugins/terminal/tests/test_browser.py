"""The page, in headless Chromium."""

import re

import pytest
from playwright.async_api import async_playwright, expect

from support.endpoints import served

pytestmark = pytest.mark.anyio

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=20_000)


@pytest.fixture
async def page(program):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)
        yield await browser.new_page()
        await browser.close()


async def sign_in(page, password):
    await page.get_by_label("Password of this terminal").fill(password)
    await page.keyboard.press("Enter")


async def test_a_viewer_watches_types_and_is_dropped(page, quay, tmp_path):
    quay.configure("local", "terminal", "grants")
    requested, faults = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
    screen, grants = page.locator("#screen"), page.locator("#grants li")
    script = r"printf '\033[31mred\033[0m <img src=x> 日本語\n'; PS1='$ ' exec bash --norc"
    with served("terminal", "share", "--json", "--allow-control", "--", script) as shared:
        await page.goto(shared.url)
        await sign_in(page, "wrong")
        await expect(page.get_by_role("alert")).to_have_text("That is not the password.")
        await sign_in(page, shared.password)
        await expect(screen).to_contain_text("red <img src=x> 日本語")
        await expect(screen.get_by_text("red", exact=True)).to_have_css("color", "rgb(229, 83, 75)")

        await page.keyboard.type("echo é$((6*8")
        await page.keyboard.press("Backspace")
        await page.keyboard.type("7))\n")
        await expect(screen.locator("div").nth(2)).to_have_text("é42")
        await page.keyboard.press("ArrowUp")
        await page.keyboard.press("Control+c")
        await expect(screen.locator("div").nth(3)).to_have_text("$ echo é$((6*7))^C")

        shared.grant("--preset", "control", label="<b>review</b> bot")
        await expect(grants).to_have_text(re.compile(r"<b>review</b> botcontrol14:\d\d left"))
        await page.reload()
        await expect(grants).to_have_count(1)
        await page.screenshot(path=tmp_path / "page.png")

        rotated = quay.cli("terminal", "rotate-password", shared.terminal_id)
        await expect(page.get_by_role("alert")).to_have_text("Enter the terminal's current password.")
        await expect(screen).to_be_empty()
        await sign_in(page, re.search(r"password +(\S+)", rotated.stdout)[1])
        await expect(screen).to_contain_text("é42")
        await expect(grants).to_have_count(0)
        await page.keyboard.type("exit 4\n")
        await expect(page.get_by_role("status")).to_have_text("Ended with exit code 4")
    assert not faults
    assert all(url.startswith(shared.url) for url in requested)
