"""The page of `planner report`, in a real browser."""

import os
import shutil
from pathlib import Path

import pytest

from planner.render import report_data
from tests.oracles.random_language import random_language_model

NAMES = """
state "<b>": {"</script><i>", "a&amp;b"} = "a&amp;b"
state x: int[2, 5] = 2
let shared ~ bernoulli(0.3)
let own ~ binomial(2, 0.5)
next "<b>" = if shared then "</script><i>" else "a&amp;b"
action "<img src=x onerror=alert(1)>" { next x = min(5, x + shared + own); cost 1 }
action reset { require x > 2; next x = 2; cost 3 }
cost x * x
discount 0.9
"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not (program and (driver := shutil.which("chromedriver"))):
        pytest.skip("there is no browser")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in [
        "--headless=new",
        "--window-size=1300,1500",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        chrome.implicitly_wait(20)
        yield chrome


class Page:
    def __init__(self, browser, run, *options):
        run("report", "m.solution", "-o", "m.html", "--loss", 0.5, *options)
        self.browser, self.run, self.options = browser, run, options
        browser.get(Path("m.html").resolve().as_uri())

    def texts(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        )
        return self.browser.execute_script(script, selector)

    def enter(self, state):
        script = """
        for (const label of document.querySelectorAll("#state label")) {
          const [text, field] = [arguments[0][label.firstChild.data.trim()], label.lastChild];
          if (text === undefined) continue;
          field.value = field.options ? [...field.options].find((x) => x.text === text).value : text;
        }
        document.getElementById("state").dispatchEvent(new Event("change"));"""
        self.browser.execute_script(script, state)

    def assert_agrees_with_query(self, state):
        self.enter(state)
        pairs = [f"{name}={value}" for name, value in state.items()]
        wanted = self.run.json("query", "m.solution", *pairs, "--all-actions", *self.options)
        (answer,) = self.texts("#answer")
        assert float(answer.rpartition(" ")[2][:-1]) == pytest.approx(
            wanted["value"], rel=1e-5, abs=1e-9
        )
        assert answer.startswith(f"Take {wanted['action']}" if wanted["action"] else "No action")
        for name, x in wanted.get("parameters", {}).items():
            assert f"{name} = {x:g}" in answer
        if wanted["action"]:
            self.browser.find_element("css selector", "#alternatives td")
            cells = self.texts("#alternatives td")
            found = dict(zip(cells[::3], map(float, cells[1::3]), strict=True))
            assert found == pytest.approx(wanted["action_values"], rel=1e-5, abs=1e-5)
        assert [x for x in self.browser.get_log("browser") if x["level"] == "SEVERE"] == []


def test_names_stay_text_and_the_maps_follow_the_form(browser, run):
    Path("<u>.txt").write_text(NAMES)
    run("solve", "<u>.txt", "-o", "m.solution")
    page = Page(browser, run)
    assert "<u>.txt" in page.texts("h1")[0] and "between" in page.texts("#summary")[0]
    assert page.texts("#rules pre")[0]
    page.assert_agrees_with_query({"<b>": "</script><i>", "x": "2"})
    assert {"<b>", "</script><i>", "a&amp;b", "x", "<img src=x onerror=alert(1)>"} <= {
        *page.texts("svg text")
    }
    assert page.texts("b, i, u, body > img, td img") == []
    costs = browser.execute_script('return document.getElementById("value-map").data[0].z')
    assert costs[1][3] == pytest.approx(
        run.json("query", "m.solution", "<b>=a&amp;b", "x=5")["value"]
    )
    browser.execute_script(
        'document.getElementById("action-map").emit("plotly_click", {points: [{x: 5, y: 1}]})'
    )
    assert page.texts("#answer")[0].startswith("Take reset")
    page.enter({"x": "6"})
    assert page.texts("#answer")[0].startswith("x: ")


@pytest.mark.parametrize(("seed", "backend"), [(3, "aadd"), (8, "table")])
def test_the_form_agrees_with_query_on_random_models(browser, run, tune, seed, backend):
    if backend == "table":
        tune(report_data, fewest_nodes_for_a_table=0, most_doubles=0)
    text, mdp = random_language_model(seed)
    Path("m.txt").write_text(text)
    run("solve", "m.txt", "--horizon", 4, "--all-states", "--backend", backend)
    page = Page(browser, run, "--steps-to-go", 3)
    for state in mdp.states[:: 1 + len(mdp.states) // 4]:
        page.assert_agrees_with_query(
            {name: str(x).lower() for name, x in mdp.named(state).items()}
        )


def test_real_variables_and_parameters(browser, run):
    run("solve", "inventory", "--horizon", 3, "-o", "m.solution")
    Page(browser, run).assert_agrees_with_query({"stock[1]": "70.5", "busy": "true"})


def test_local_terms(browser, run):
    options = "--approx", 0.3, "--approx-method", "factored", "-o", "m.solution"
    run("solve", "sysadmin", "--set", "n=5", "--horizon", 3, *options)
    Page(browser, run).assert_agrees_with_query(
        {f"up[{n}]": str(n != 2).lower() for n in range(1, 6)}
    )


@pytest.mark.parametrize("name", ["aadd", "graph", "rddl_longer", "table", "xadd"])
def test_a_folder_of_the_first_release_gets_its_page(run, name):
    run(
        "report", Path(__file__).parents[1] / "stored" / "1" / name, "-o", "old.html", "--loss", 0.5
    )
    page = Path("old.html").read_text()
    assert "There is no" not in page[:20_000] and ('id="rules"' in page or name == "graph")


def test_the_page_needs_no_network_and_replaces_only_a_file_that_is_named(run):
    run("solve", "tiger", "--horizon", 3)
    assert "tiger.html" in run("report", "tiger.solution").stdout
    assert "default-src 'none'" in (page := Path("tiger.html").read_text()) and "listen" in page
    assert "give --out tiger.html" in run.error("report", "tiger.solution")
    run("solve", "coffee")
    assert ".html" in run.error("report", "coffee.solution", "-o", "page.png")
    assert "infinite" in run.error("report", "coffee.solution", "--steps-to-go", 2)
