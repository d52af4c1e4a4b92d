"""Which plans count as the same change, and how a group is shown."""

import itertools
import json
from datetime import UTC, datetime

import click
import pytest

from helpers import config_map
from watchkeeper.controller.decision import Ending
from watchkeeper.kube.helm_marks import RECORD_TYPE
from watchkeeper.kube.objects import GVK, Ref, as_secret_data
from watchkeeper.proxy.masking import Masker
from watchkeeper.tools.plan.changes import Plan, changes_in
from watchkeeper.tools.plan.fleet import report
from watchkeeper.tools.plan.fleet.essence import Result
from watchkeeper.tools.plan.fleet.grouping import MOST_OLD_VALUES, Grouping
from watchkeeper.tools.plan.fleet.survey import FleetPlan
from watchkeeper.tools.plan.state import Planned

SITE = GVK("example.com", "v1", "Site")
RAN_BETWEEN = datetime(2030, 1, 1, 12, 0, 0, 500, UTC), datetime(2030, 1, 1, 12, 0, 9, tzinfo=UTC)


def result(place, *planned, ending=Ending.DONE, gvk=SITE, **texts):
    namespace, _, name = place.rpartition("/")
    plan = Plan("cluster", changes=changes_in(planned, [], Masker()), **texts)
    return Result(Ref(gvk, namespace, name), f"uid-of-{name}0", ending, plan, RAN_BETWEEN)


def updated(old, new, name="settings"):
    return Planned(config_map(name, old), config_map(name, new))


def created(obj, asked=None):
    return Planned(None, obj | {"metadata": obj["metadata"] | {"uid": "made-up"}}, written=asked or obj)


def deleted(obj):
    return Planned(obj, obj, deleted=True)


def secret(name, **texts):
    return config_map(name, as_secret_data(texts)) | {"kind": "Secret"}


def annotated(key, old, new):
    return Planned(*(config_map("settings", annotations={key: value}) for value in (old, new)))


def record(release, revision):
    name = f"sh.helm.release.v1.{release}.v{revision}"
    return secret(name, release=f"manifest {revision}") | {"type": RECORD_TYPE}


def grouped(results):
    grouping = Grouping()
    for each in results:
        grouping.add(each)
    return grouping.groups()


def names(groups):
    return [" ".join(ref.name for ref in group.resources) for group in groups]


def text_of(results):
    return click.unstyle(report.as_text(FleetPlan("cluster", grouped(results))))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"x/shop": "shop-db.x.svc", "y/blog": "blog-db.y.svc"}, ["<name>-db.<namespace>.svc"]),
        ({"x/shop": "uid-of-shop0", "x/blog": "uid-of-blog0"}, ["<uid>"]),
        ({"shop": "/srv/shop", "my-blog.v2": "/srv/my-blog.v2"}, ["/srv/<name>"]),
        ({"shop-prod/shop": "shop-prod", "x/blog": "blog-prod"}, ["<name>-prod"]),
        ({"shop-prod/shop": "shop-prod", "x/blog": "x"}, ["<namespace>"]),
        ({"shop/shop": "shop.shop", "x/blog": "blog.x"}, ["<name>.<namespace>"]),
        # A name that is also a word of the content.
        ({"x/web": "web server", "x/shop": "web server"}, ["web server"]),
        ({"x/web": "web-web", "x/shop": "shop-web", "x/a": "a-web"}, ["<name>-web"]),
        ({"x/a": "a is a name", "x/b": "b is a name"}, ["<name> is a name"]),
        ({"default/a": "default in default", "x/b": "default in x"}, ["default in <namespace>"]),
        ({"x/a": ".".join("a" * 40), "x/b": ".".join("b" * 40)}, [".".join(["<name>"] * 40)]),
        # What all have in common is shown as it is.
        ({"x/web": "web"}, ["web"]),
        ({"x/web": "web", "y/web": "web"}, ["web"]),
        # These differ by more than who they are.
        ({"x/a": "cat", "x/u": "cut"}, ["cat", "cut"]),
        ({"x/db": "dbhook", "x/web": "webhook"}, ["dbhook", "webhook"]),
        ({"x/a": "small", "x/b": "large"}, ["small", "large"]),
        ({"x/a": "a", "x/b": "a-b"}, ["a", "a-b"]),
        ({"x/a": "a:b", "x/b": "a/b"}, ["a:b", "a/b"]),
        ({"x/1": 1, "x/2": 2}, [1, 2]),
        ({"x/a": 1, "x/b": True, "x/c": "1"}, [1, True, "1"]),
        # Only a time within the run comes from the clock.
        ({"x/a": "2030-01-01T12:00:00Z", "x/b": "2030-01-01T13:00:07.25+01:00"}, ["<now>"]),
        ({"x/a": "2031-01-01T12:00:00Z", "x/b": "2030-13-01T12:00:00Z"}, None),
    ],
)
def test_new_values_are_alike_if_only_identity_parts_them(values, expected):
    results = [result(place, updated({}, {"key": value})) for place, value in values.items()]
    for order in itertools.permutations(results):
        shown = [group.plan["changes"][0]["differences"][0]["after"] for group in grouped(order)]
        assert shown == (expected or list(values.values()))


def test_a_resource_that_reads_both_ways_does_not_join_two_groups_into_one():
    values = {"x/web": "web", "x/shop": "shop", "x/blog": "web"}
    groups = grouped(result(place, updated({}, {"key": value})) for place, value in values.items())
    assert names(groups) == ["blog", "shop web"]


def job(name):
    return created(config_map(name), asked={"metadata": {"generateName": "job-"}})


ONE, TWO = "1" * 64, "2" * 64
ALIKE = {
    "old values": ([updated({"v": "1"}, {"v": "3"})], [updated({"v": "2"}, {"v": "3"})]),
    "an old value or none": ([updated({"v": "1"}, {"v": "3"})], [updated({}, {"v": "3"})]),
    "what a deleted object held": ([deleted(config_map("a", {"v": "1"}))], [deleted(config_map("b"))]),
    "fields that stay": ([updated({"own": "1"}, {"own": "1", "v": "3"})], [updated({}, {"v": "3"})]),
    "lines that stay": (
        [updated({"f": "x\nold\n"}, {"f": "x\nnew\n"})],
        [updated({"f": "y\nz\nold\n"}, {"f": "y\nz\nnew\n"})],
    ),
    "a name in a key": ([updated({}, {"a.conf": "1"})], [updated({}, {"b.conf": "1"})]),
    "the order of writes": (
        [created(config_map("a-db")), created(config_map("ab"))],
        [created(config_map("ab")), created(config_map("b-db"))],
    ),
    "an object named like one resource": (
        [created(config_map("a")), created(config_map("a-db"))],
        [created(config_map("a")), created(config_map("b-db"))],
    ),
    "generated names": ([job("job-x1")], [job("job-y2")]),
    "checksums": ([annotated("checksum/config", ONE, TWO)], [annotated("checksum/config", TWO, ONE)]),
    "secret values": ([created(secret("login", pin="1"))], [created(secret("login", pin="23456"))]),
    "the age of a release": (
        [created(record("a", 2))],
        [created(record("b", 11)), deleted(record("b", 1))],
    ),
}
UNLIKE = {
    "fields": ([updated({}, {"v": "1"})], [updated({}, {"w": "1"})]),
    "objects": ([updated({}, {"v": "1"}, "one")], [updated({}, {"v": "1"}, "two")]),
    "actions": ([created(config_map("one"))], [deleted(config_map("one"))]),
    "one more change": ([job("job-x1")], [job("job-y2"), job("job-z3")]),
    "new objects' content": ([created(config_map("a", {"v": "1"}))], [created(config_map("b", {"v": "2"}))]),
    "added lines": ([updated({"f": "x\ny"}, {"f": "x\ny\n1"})], [updated({"f": "x\ny"}, {"f": "x\ny\n2"})]),
    "digests of images": ([updated({}, {"hash": ONE})], [updated({}, {"hash": TWO})]),
    "other annotations": ([annotated("commit", "", ONE)], [annotated("commit", "", TWO)]),
    "the keys of a Secret": ([created(secret("login", pin="1"))], [created(secret("login", key="1"))]),
    "a new revision or none": ([created(record("a", 2))], []),
}


@pytest.mark.parametrize("case", [*ALIKE, *UNLIKE])
def test_what_parts_two_plans(case):
    first, second = (ALIKE | UNLIKE)[case]
    groups = grouped([result("x/a", *first), result("x/b", *second)])
    assert sorted(names(groups)) == (["a b"] if case in ALIKE else ["a", "b"])


@pytest.mark.parametrize(
    "other",
    [
        {"gvk": SITE._replace(kind="Shop")},
        {"ending": Ending.WAITING},
        {"skipped": ["Migrate (command)"]},
        {"refused": ["exec on pods x/db"]},
        {"notes": ["Pruning is held back."]},
    ],
)
def test_the_same_changes_are_not_alike_if_the_runs_differ(other):
    assert len(grouped([result("x/a", job("j")), result("x/b", job("j"), **other)])) == 2


def test_failures_are_grouped_by_their_message():
    faults = {"a": "no a-db", "b": "no b-db", "c": "disk full"}
    groups = grouped(
        result(f"x/{name}", ending=Ending.FAILED, failures=[f"Site x/{name}: {fault}"])
        for name, fault in faults.items()
    )
    assert [group.plan["failures"] for group in groups] == [["disk full"], ["no <name>-db"]]


def test_groups_come_in_the_order_in_which_they_matter():
    usual, failures = updated({}, {"v": "1"}), ["it broke"]
    results = [
        result("x/idle"),
        *(result(f"x/{name}", usual) for name in ("one", "two")),
        result("x/outlier", updated({}, {"v": "2"})),
        result("x/waits", ending=Ending.WAITING),
        *(result(f"x/loses{number}", deleted(config_map("data"))) for number in (1, 2, 3)),
        result("x/refused", ending=Ending.REFUSED, failures=failures),
        result("x/stops", usual, ending=Ending.FAILED, failures=failures),
    ]
    expected = ["stops", "refused", "loses1 loses2 loses3", "waits", "outlier", "one two", "idle"]
    assert names(grouped(results)) == names(grouped(reversed(results))) == expected
    assert text_of(results).splitlines()[-1] == (
        "Resources: 1 to fail, 1 to be refused, 1 to wait, 6 to change in 3 ways, 1 unchanged. "
        "Objects: 0 to create, 4 to update, 3 to delete. Incomplete."
    )


def test_a_group_says_what_each_field_was():
    sizes = {"a": {"size": "2"}, "b": {"size": "2"}, "c": {"size": "10"}, "d": {}}
    text = text_of(
        result(f"x/{name}", updated(old | {"db": f"{name}-1"}, {"size": "3", "db": f"{name}-2"}, name))
        for name, old in sizes.items()
    )
    assert '~ data.size: "3"' in text
    assert '# was "2" in 2, such as x/a' in text
    assert '# was "10" in x/c' in text
    assert "# was not set in x/d" in text
    assert '~ data.db: "<name>-1" -> "<name>-2"' in text


def test_old_values_are_kept_up_to_a_limit_and_the_rest_counted():
    results = [result(f"x/site{n}", updated({"v": f"old{n}"}, {"v": "new"})) for n in range(100)]
    [group] = grouped(results)
    [difference] = group.plan["changes"][0]["differences"]
    assert (len(difference["before"]), difference["otherBefore"]) == (MOST_OLD_VALUES, 100 - MOST_OLD_VALUES)
    assert "# had other values in 95 more" in text_of(results)
    assert "x/site0, x/site1, x/site10, x/site11, x/site12, and 95 more" in text_of(results)


def test_a_value_for_each_tenant_does_not_bury_the_rest():
    results = [result(f"x/site{n}", updated({}, {"v": f"own{n}"})) for n in range(10, 40)]
    results += [result(f"x/usual{n}", updated({}, {"v": "usual"})) for n in range(2)]
    results += [result(f"x/loses{n}", deleted(config_map(f"data{n}"))) for n in range(15)]
    text = text_of([*results, result("x/unlike", updated({}, {"w": "1"}))])
    assert [text.count(each) for each in ('"own', '"usual"', "will be deleted", "data.w")] == [9, 1, 15, 1]
    assert "21 more resources would change like that, with other values or names: x/site19, " in text


def test_the_summary_says_that_no_change_may_be_due_to_a_skipped_task():
    text = text_of([result("x/a", skipped=["Migrate (command)"]), result("x/b")])
    assert text.endswith("Resources: 2 unchanged. Tasks were skipped or calls refused for 1 resource.")


def test_the_output_is_the_same_whichever_resources_share_a_password():
    def output(*passwords):
        results = [
            result(
                f"x/site{number}",
                Planned(secret("login", password=f"old-{password}"), secret("login", password=password)),
                updated({"url": f"db://old-{password}@db"}, {"url": f"db://{password}@db"}),
            )
            for number, password in enumerate(passwords)
        ]
        return text_of(results), json.dumps(report.as_json(FleetPlan("cluster", grouped(results))))

    text, _ = shared = output("correct-horse", "correct-horse", "battery-staple-2")
    assert shared == output("something-else", "and-another-one", "a-third-one")
    assert "~ data.password: (a secret value changes)" in text
