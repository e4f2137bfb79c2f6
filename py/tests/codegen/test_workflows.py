import yaml

from reference import REPO


def test_the_final_check_needs_every_other_job():
    jobs = yaml.safe_load((REPO / ".github/workflows/checks.yaml").read_bytes())["jobs"]
    final = jobs.pop("checks-passed")
    assert "drift" in jobs
    assert (set(final["needs"]), final["if"]) == (set(jobs), "always()")
