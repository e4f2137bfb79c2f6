import re
from html import unescape

import requests

MARKUP = '<script>alert("x")</script>'


def test_the_links_of_a_summary_show_text_as_text(http):
    project = http.create("project", name=f"a/b {MARKUP}")["id"]
    for name, score in ((f"one{MARKUP}", 0.25), (f"two?{MARKUP}", 1)):
        experiment = http.create("experiment", project_id=project, name=name)["id"]
        row = {"input": MARKUP, "output": {MARKUP: "\ud800"}, "scores": {MARKUP: score}, "error": MARKUP}
        http.log({**row, "span_attributes": {"name": MARKUP}}, experiment_id=experiment)
    summary = http.ok("GET", f"/v1/experiment/{experiment}/summarize")
    page, index = (requests.get(summary[name]) for name in ("experiment_url", "project_url"))
    assert "<script" not in page.text + index.text
    assert all(text in unescape(page.text) for text in (f"Compared to one{MARKUP}", "100.00%", "+75.00%"))
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert [http.get(href).status_code for href in re.findall('href="(.*?)"', index.text)] == [200] * 4


def test_pages_are_not_served_under_another_host_name(local, project):
    url = f"{local.url}/app/local/p/shop"
    assert "Access-Control-Allow-Origin" not in requests.get(url, headers={"Origin": "http://example.com"}).headers
    assert requests.get(url, headers={"Host": "example.com"}).status_code == 403


def test_long_lists_continue_and_a_permalink_shows_one_trace(http, project):
    http.log(*({"id": str(number), "input": f"row-{number}."} for number in range(201)), project_id=project, log_id="g")
    first = http.get("/app/local/p/shop/logs").text
    older = http.get("/app/local/p/shop/logs" + unescape(re.search(r'href="(\?cursor.*?)"', first)[1])).text
    assert (first.count("row-"), re.findall(r"row-\d+", older)) == (200, ["row-0"])
    one = http.get("/app/local/object", params={"object_type": "project_logs", "object_id": project, "id": "7"})
    assert re.findall(r"row-\d+", one.text) == ["row-7"]
