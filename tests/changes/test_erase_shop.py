"""`erase` across the tables of a shop: keys are followed into children, and `--mask` keeps the revenue."""

import shutil

import pyarrow as pa
import pytest
import yaml

from tests.support.erasing import erase, files_with, killed_and_repeated
from tests.support.project import Project

PIPELINE = """
systems:
  files: {type: csv, path: "data/{object}.csv"}
lake:
  tables:
    customer:
      source: {system: files, object: customer}
      strategy: scd2
      business_key: [id]
      surrogate_key: sk
      deletion_vectors: true
      merge: {history: sequence, sequence_by: [n]}
      columns: {email: {pii: true}, name: {pii: true}, zip: {pii: true}}
      checks: [{name: reachable, expect: "email is not null and n <> 3", on_fail: drop}]
    sale: {source: {system: files, object: sale}, strategy: scd1, business_key: [nr]}
    payment:
      source: {system: files, object: payment}
      strategy: replace
      columns: {payer: {pii: true}}
    mailing: {logic: mailing.sql, depends_on: auto, strategy: scd2, business_key: [letter], all_rows: [customer]}
    revenue: {logic: revenue.sql, depends_on: auto, strategy: replace}
    census: {logic: census.sql, depends_on: auto, strategy: replace}
"""
LOGIC = {
    "mailing": "select sk as letter, lower(email) as contact from customer",
    "revenue": """
        select c.id as buyer, coalesce(c.name, 'nobody') as who, sum(s.amount) as amount
        from sale s join customer c on c.id = s.customer_id and c._is_current where not s._is_deleted group by 1, 2""",
    "census": "select count(id) as people from customer where _is_current",
}
ADAS_VALUES = ["ada@new.example", "ada@old.example", "ada@third.example", "Zzada"]
MASK = ("--mask", "--key", "email=ada@new.example", "--key", "customer_id=2")


def deliver(project, n, email):
    """Ada is customer 2. That is also Bo's postcode, and the number of customers."""
    project.write("data/customer.csv", f"id,n,email,name,zip,tier\n1,1,bo@x.example,Bo,2,a\n2,{n},{email},Zzada,9,a\n")
    project.write("data/sale.csv", "nr,customer_id,amount\n1,1,10\n2,2,20\n")
    project.write("data/payment.csv", f"payer,paid\nada@new.example,{n}\nbo@x.example,0\n")
    return project.build()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("shop"))
    project.pipeline(PIPELINE)
    for name, query in LOGIC.items():
        project.write(f"{name}.sql", query)
    for n, email in enumerate(["ada@old.example", "ada@new.example", "ada@third.example"], 1):
        deliver(project, n, email)
    return project


@pytest.fixture
def shop(built, project):
    shutil.copytree(built.folder, project.folder, dirs_exist_ok=True)
    return project


def declare(project, table, **keys):
    pipeline = yaml.safe_load(project.config.read_text())
    pipeline["lake"]["tables"].setdefault(table, {}).update(keys)
    project.pipeline(pipeline)


def test_keys_are_followed_into_copies_and_pii_columns_and_the_plan_names_the_rest(shop):
    unselected = shop.invoke("erase", "--key", "customer.id=2", "--select", "customer,revenue", "--dry-run").stdout
    assert "keys might be followed into them, which can't be done afterwards: lake.census, lake.mailing." in unselected
    assert "rows were found by `buyer`" in unselected

    said = erase(shop, "--key", "email=ada@new.example", "--key", "nr=2")

    assert files_with(shop.warehouse_bytes(), *ADAS_VALUES) == []
    assert shop.rows("lake.mailing", "contact") == shop.rows("lake.payment", "payer") == [("bo@x.example",)]
    assert shop.rows("lake.revenue", "buyer") == shop.rows("lake.customer", "id") == [(1,)]
    assert shop.rows("lake.census", "people") == [(2,)]
    assert "lake.census: not judged, being computed from a key or mixed with other values: `people`." in said
    assert "add --key lake.customer.zip=VALUE" in said
    deliver(shop, 4, "ada@old.example")
    assert files_with(shop.warehouse_bytes(), *ADAS_VALUES) == []


def test_a_value_that_may_be_somebody_elses_is_not_followed(project):
    child = {"depends_on": "auto", "strategy": "replace"}
    person = {"strategy": "scd2", "business_key": ["id"], "columns": {"email": {"pii": True}}}
    children = {name: child | {"logic": f"{name}.sql", "all_rows": ["person"]} for name in ("mails", "parties")}
    code = child | {"logic": "code.py", "depends_on": ["person"], "all_rows": ["person"]}
    project.tables("csv", person=person, firm={"strategy": "replace"}, code=code, **children)
    project.write("mails.sql", "select email as mail from person")
    project.write("parties.sql", "select id as party from person union all select nr from firm")
    project.write("code.py", "result = spark.table('lake.person').selectExpr('email as x')\n")
    project.write("data/firm.csv", "nr\n1\n")
    for email in ("none@x", "ada@old", "ada@new"):
        project.write("data/person.csv", f"id,email\n1,{email}\n2,none@x\n")
        project.build()
    assert "lake.code: its column lineage is not known, so `x` may be" in refusal(project, "--key", "email=ada@new")

    said = erase(project, "--key", "email=ada@new")

    assert project.rows("lake.mails", "mail") == project.rows("lake.code", "x") == [("none@x",)] * 2
    assert project.rows("lake.parties", "party").count((1,)) == 4
    assert "1 former value(s) of `email` are other rows' too" in said
    assert "mixed with other values: `party`" in said


def test_a_copy_in_another_letter_case_is_found_unless_it_is_somebody_elses_value(project):
    child = {"depends_on": "auto", "strategy": "replace", "all_rows": ["person"]}
    children = {name: child | {"logic": f"{name}.sql"} for name in ("tidy", "loud")}
    project.tables(person={"strategy": "scd2", "business_key": ["id"]}, **children)
    project.write("tidy.sql", "with t as (select trim(email) as e from person) select lower(e) as mail from t")
    project.write("loud.sql", "select upper(email) as mail from person")
    for email in (" Ada@Old ", "Bo@X", "Ada@New"):
        project.write("data/person.parquet", [{"id": 1, "email": email}, {"id": 2, "email": "bo@x"}])
        project.build()

    said = erase(project, "--key", "email=Ada@New")

    assert files_with(project.warehouse_bytes(), "ada@old", "ada@new", "ADA@OLD", "ADA@NEW") == []
    assert project.rows("lake.tidy", "mail") == [("bo@x",)] * 2
    assert "2 row(s) or event(s) STAY that differ from a key only in letter case" in said


def test_a_mask_keeps_the_rows_and_blanks_them_for_good(shop):
    kept = shop.rows("lake.customer", "sk", "id", "tier", "_valid_from", "_valid_to")
    sales = shop.version("lake.sale")

    said = erase(shop, *MASK)

    assert files_with(shop.warehouse_bytes(), *ADAS_VALUES) == []
    assert "2 row(s), 2 remembered event(s), 1 quarantined row(s) lose their `email`, `name`, `zip`" in said
    assert "1 row(s) STAY as they are, since the table has no `pii` column" in said
    assert shop.rows("lake.customer", "sk", "id", "tier", "_valid_from", "_valid_to") == kept
    assert shop.rows("lake.customer__quarantine", "id", "email") == [(2, None)]
    assert shop.version("lake.sale") == sales
    assert "nothing is left to mask" in erase(shop, *MASK)

    # The marks go, a column is renamed, and her last event comes again.
    declare(shop, "customer", columns={"mail": {"renamed_from": "email"}}, checks=[])
    shop.write("mailing.sql", LOGIC["mailing"].replace("email", "mail"))
    assert deliver(shop, 2, "ada@new.example")["lake.customer"].rows_written == 0
    assert shop.rows("lake.revenue", "buyer", "who", "amount") == [(1, "Bo", 10), (2, "nobody", 20)]
    assert shop.rows("lake.payment", "payer", "paid") == [(None, 2), ("bo@x.example", 0)]
    deliver(shop, 4, "ada@third.example")
    assert shop.rows("lake.customer", "sk", "id", "tier", "_valid_from", "_valid_to") == kept
    shop.build(init=True)
    assert shop.rows("lake.customer", "id", "mail", "zip") == [(1, "bo@x.example", 2), (2, None, None)]
    assert files_with(shop.warehouse_bytes(), *ADAS_VALUES) == []

    erase(shop, "--key", "customer.id=2")
    shop.build(init=True)
    assert shop.rows("lake.customer", "id") == [(1,)]


def masks_columns_of_any_type(project, *arguments):
    values = {"tags": [["Zzada"], ["Bo"]], "home": [{"town": "Zzada"}, {"town": "Bern"}], "mail": ["Zzada", "Bo"]}
    values["phones"] = pa.array([[("Zzada", 1)], [("Bo", 2)]], pa.map_(pa.string(), pa.int32()))
    checks = [{"name": "reachable", "expect": "mail is not null"}]
    columns = {name: {"pii": True} for name in values}
    project.tables(person={"strategy": "scd2", "business_key": ["id"], "columns": columns, "checks": checks})
    project.write("data/person.parquet", pa.table({"id": [1, 2], **values}))
    project.build()
    erase(project, "--mask", "--key", "id=1", *arguments)

    assert project.build(run_options={"run_mode": "full"})["lake.person"].rows_written == 0

    assert project.rows("lake.person", "id", "tags", "mail") == [(1, None, None), (2, ["Bo"], "Bo")]
    assert files_with(project.warehouse_bytes(), "Zzada") == []


def test_a_masked_key_opens_no_version_and_passes_its_checks(project):
    masks_columns_of_any_type(project)


@pytest.mark.spark
def test_the_same_on_spark(project):
    masks_columns_of_any_type(project, "--engine", "spark")


def test_masked_versions_of_dated_extracts_outlive_a_correction(project):
    person = {"source": {"system": "daily", "object": "person"}, "strategy": "scd2", "business_key": ["id"]}
    person |= {"merge": {"snapshot": True, "history": "dated"}, "columns": {"email": {"pii": True}}}
    daily = {"type": "csv", "path": "days/{date}.csv"}
    project.pipeline({"systems": {"daily": daily}, "lake": {"tables": {"person": person}}})
    for day, email in ((1, "ada@old.example"), (3, "ada@new.example")):
        project.write(f"days/2026-03-0{day}.csv", f"id,email\n1,{email}\n2,bo@x.example\n")
    project.build()
    erase(project, "--mask", "--key", "email=ada@new.example")
    versions = project.rows("lake.person", "id", "email", "_valid_from", "_valid_to")
    project.write("days/2026-03-02.csv", "id,email\n1,ada@old.example\n2,bo@x.example\n")

    project.build()

    assert [row[:2] for row in versions] == [(1, None), (1, None), (2, "bo@x.example")]
    assert project.rows("lake.person", "id", "email", "_valid_from", "_valid_to") == versions
    assert files_with(project.warehouse_bytes(), *ADAS_VALUES) == []


def test_a_child_whose_parent_is_not_masked_masks_its_own_batches(project):
    total = {"logic": "total.sql", "depends_on": "auto", "strategy": "replace"}
    sale = {"strategy": "scd1", "business_key": ["nr"], "columns": {"email": {"pii": True}}}
    project.tables("csv", sale=sale, total=total)
    project.write("total.sql", "select email, sum(amount) as amount from sale group by email")
    project.write("data/sale.csv", "nr,email,amount\n1,ada@new.example,1\n2,bo@x.example,5\n")
    project.build()
    erase(project, "--mask", "--key", "email=ada@new.example", "--select", "total")

    for amount in (2, 3):
        project.write("data/sale.csv", f"nr,email,amount\n1,ada@new.example,{amount}\n")
        project.build()
        assert project.rows("lake.total", "email", "amount") == [(None, amount), ("bo@x.example", 5)]


def refusal(project, *arguments):
    before, refused = project.warehouse_bytes(), project.invoke("erase", "--yes", "--mask", *arguments)
    assert (refused.exit_code, project.warehouse_bytes()) == (2, before), refused.output
    return refused.stderr


def test_a_mask_stops_in_doubt(shop):
    assert "nothing to mask" in refusal(shop, "--key", "customer_id=2")
    declare(shop, "payment", columns={"payer": {"pii": True}, "customer_id": {"pii": True}})
    assert "lake.sale: the key would stay in `customer_id`" in refusal(shop, *MASK)
    declare(shop, "customer", columns={"id": {"pii": True}})
    assert "`id` is `pii`, and can't be blank because of business_key" in refusal(shop, "--key", "id=2")


def test_a_killed_mask_is_finished_by_repeating_it(shop, built, monkeypatch):
    results = []
    for steps in killed_and_repeated(shop, built, monkeypatch, MASK, every=23):
        assert files_with(shop.warehouse_bytes(), *ADAS_VALUES) == [], steps
        results.append({name: shop.rows(f"lake.{name}") for name in ("customer", "mailing", "revenue", "payment")})
        assert results[-1] == results[0]
