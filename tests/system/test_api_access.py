"""Who may use the API, and for what."""

import concurrent.futures
import copy
import json
import shutil
import stat

import pytest

from harness import star_fabric, wait_for
from harness.api import DATA, FABRIC, PASSWORD, STATE, ApiServer, Curl

SEED = star_fabric(pods=("train", "train", None)).document()
POD = {"ttp-fabric:pod": [{"name": "job"}]}


@pytest.fixture
def api(net):
    api = ApiServer(net, SEED, secure=True)
    yield api
    api.stop()


def last_user(api):
    return api.curl.invoke("config-history").value["entry"][-1]["user"]


def cannot_connect(curl):
    result = curl.host.run(*curl.command, curl.url + FABRIC, status=None)
    return result.returncode != 0 and not result.stdout


def test_the_socket_is_guarded_by_its_permissions(net):
    api = ApiServer(net, SEED)
    assert stat.S_IMODE(api.socket.stat().st_mode) == 0o660
    nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    curl = Curl(api.host, api.curl.url)
    curl.command = nobody + api.curl.command
    assert cannot_connect(curl)
    shutil.chown(api.socket, group="nogroup")
    curl("POST", FABRIC, POD, 201)
    assert last_user(api) == "nobody (unix)"


def test_tcp_is_off_until_configured_and_then_only_tls(api):
    assert api.host.run("ss", "-Hltn").stdout.split()[3] == "127.0.0.1:8443"
    plain = api.host.run(*api.https().command, "http://127.0.0.1:8443/restconf", status=None)
    assert plain.returncode and not plain.stdout
    api.stop()
    api.argv = ["fabricmgr", "--state", "store"]
    assert "TLS" in api.host.run(*api.argv, "--listen", "127.0.0.1:8443", status=2).stderr
    api.start()
    assert api.host.run("ss", "-Hltn").stdout == ""


def test_strangers_learn_only_where_the_root_is(api):
    stranger = api.https()
    stranger("GET", "/.well-known/host-meta")
    for method, path in ("GET", DATA), ("GET", "/none"), ("DELETE", FABRIC), ("OPTIONS", DATA):
        reply = stranger(method, path, status=401)
        assert reply.error["error-tag"] == "access-denied"
        assert reply.headers["www-authenticate"].startswith("Basic")
    for header in "Basic", "Basic !!!", "Basic " + "QUFB" * 200, "Bearer x", "Basic Og==":
        stranger("GET", FABRIC, status=401, Authorization=header)


def test_only_users_certificates_from_our_ca_count(api):
    api.with_certificate("node", "gpu1")("GET", FABRIC, status=403)
    api.with_certificate("manager", "other")("GET", FABRIC, status=403)
    api.host.cli("cert", "init", "--ca", "foreign")
    api.host.cli("cert", "issue", "admin", "mallory", "--ca", "foreign")
    assert cannot_connect(api.https("--cert", "mallory/cert.pem", "--key", "mallory/key.pem"))


def test_an_expired_certificate_is_refused(api):
    def sign(days):
        request = api.host.run("openssl", "req", "-new", "-key", "admin/key.pem",
                               "-subj", "/OU=admin/CN=old").stdout
        api.host.run("openssl", "x509", "-req", "-CA", "ca/ca.pem", "-CAkey", "ca/ca-key.pem",
                     "-days", days, "-out", "admin/cert.pem", input=request)

    curl = api.with_certificate("admin")
    sign(1)
    curl("GET", FABRIC)
    sign(0)
    wait_for(lambda: cannot_connect(curl), "it to expire")


@pytest.mark.parametrize("proof", ["certificate", "password"])
def test_roles(api, proof):
    reader, scheduler, admin = (getattr(api, f"with_{proof}")(role)
                                for role in ("read-only", "pods-only", "admin"))
    assert reader("GET", FABRIC).json == SEED
    reader("GET", STATE)
    reader.invoke("trace", **{"from": "gpu1", "to": "gpu2"})
    reader.stream()
    assert reader("POST", FABRIC, POD, 403).error["error-tag"] == "access-denied"
    reader("PUT", FABRIC, SEED, 403)
    reader.invoke("pod-create", 403, pod="job")

    scheduler.invoke("pod-create", pod="job", node=["gpu3"], owner="slurm")
    assert last_user(api) == f"pods-only ({proof})"
    scheduler.invoke("config-apply", 403, file=json.dumps(SEED))
    scheduler.invoke("config-rollback", 403)
    scheduler.invoke("config-slice", 403, node="gpu1")
    reader.invoke("pod-reset", 403, pod="job")
    scheduler.invoke("pod-reset", pod="job")
    for verb in "drain", "restore", "reset":
        scheduler.invoke(f"link-{verb}", 403, link="l1")
        scheduler.invoke(f"node-{verb}", 403, node="gpu1")
    for client in reader, scheduler:
        client.invoke("link-test", 403, link="l1")
    admin.invoke("link-restore", link="l1")

    admin("PUT", FABRIC + "/mtu", {"ttp-fabric:mtu": 2000}, 201)
    assert last_user(api) == f"admin ({proof})"
    assert f"admin ({proof})" in api.process.errors


def test_pods_only_is_judged_by_what_changes(api):
    def changed(edit):
        document = copy.deepcopy(SEED)
        edit(document["ttp-fabric:fabric"])
        return document

    scheduler = api.with_certificate("pods-only")
    for edit in (lambda f: f.update(mtu=2000), lambda f: f.update(health={"misses": 5}),
                 lambda f: f["link"].pop(), lambda f: f.pop("name"),
                 lambda f: f["link"][0]["a"].update(port="p7"),
                 lambda f: f["node"][2].update(id=77, pod="train"),
                 lambda f: f["node"][2].update(managed=False),
                 lambda f: f["node"].append({"name": "new", "id": 9, "pod": "train"})):
        scheduler("PUT", FABRIC, changed(edit), 403)
    scheduler("DELETE", FABRIC, status=403)
    scheduler("PUT", FABRIC + "/node=gpu3/id", {"ttp-fabric:id": 77}, 403)
    scheduler("PUT", FABRIC + "/mtu", {"ttp-fabric:mtu": 2000}, 403)
    scheduler("DELETE", FABRIC + "/link=l1", status=403)
    scheduler("PUT", DATA, {"ietf-restconf:data": {}}, 403)
    scheduler.patch(FABRIC, ("create", "/pod=job", POD), ("delete", "/link=l1"), status=403)
    assert api.curl("GET", FABRIC).json == SEED

    scheduler("PUT", FABRIC, changed(lambda f: f["node"][2].update(pod="train")), 204)
    scheduler("POST", FABRIC, POD, 201)
    scheduler("PUT", FABRIC + "/node=gpu1/pod", {"ttp-fabric:pod": "job"}, 204)
    scheduler("DELETE", FABRIC + "/node=gpu2/pod", status=204)
    assert api.curl.get(STATE + "/pod=train/member") == ["gpu3"]


def test_a_page_of_another_origin_changes_nothing(api):
    admin = api.with_password("admin")
    admin("POST", FABRIC, POD, 403, Origin="https://elsewhere.example")
    admin("POST", FABRIC, POD, 201, Origin=api.URL)


def test_passwords_are_hashed_and_change_at_once(api):
    old = api.with_password("admin", "alice")
    file = api.directory / "users.json"
    assert "horse" not in file.read_text() and stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "set-cookie" not in old("GET", FABRIC).headers
    api.https("--user", "alice:wrong")("GET", FABRIC, status=401)
    api.https("--user", f"bob:{PASSWORD}")("GET", FABRIC, status=401)
    stream = old.stream()

    new = api.with_password("read-only", "alice", "another password")
    old("GET", FABRIC, status=401)
    new("POST", FABRIC, POD, 403)
    stream.wait(10)
    assert api.host.json("user", "list", "--file", file) == [{"name": "alice", "role": "read-only"}]

    good = file.read_text()
    file.write_text("{")
    new("GET", FABRIC)
    file.write_text(good)
    api.host.cli("user", "remove", "alice", "--file", file)
    new("GET", FABRIC, status=401)
    assert "horse" not in api.process.errors


def test_bad_users_are_refused(local):
    def attempt(*words, password=PASSWORD, status):
        return local.cli("user", "set", *words, "--file", "users.json", "--password-file", "-",
                         input=password, status=status).stderr

    assert "--role" in attempt("alice", status=1)
    assert "letters" in attempt("a:b", "--role", "admin", status=2)
    assert "pods-only" in attempt("alice", "--role", "node", status=2)
    assert "8 to" in attempt("alice", "--role", "admin", password="short", status=1)
    file = local.network.directory / "users.json"
    file.write_text('{"version": 2, "users": []}')
    assert "upgrade" in attempt("alice", "--role", "admin", status=1)
    assert file.read_text() == '{"version": 2, "users": []}'


def test_a_slow_hash_stalls_nobody(api):
    known = api.with_password("admin", "known")
    known("GET", FABRIC)
    file = api.directory / "users.json"
    users = json.loads(file.read_text())
    # Checking any password against this takes about a second.
    users["users"].append({"name": "slow", "role": "admin", "hash": "$6$rounds=2000000$salt$x"})
    file.write_text(json.dumps(users))
    guessers = [api.host.start(*api.https("--user", f"slow:{n}").command, api.URL + FABRIC)
                for n in range(9)]
    refused = wait_for(lambda: [g for g in guessers if g.poll() is not None], "one guess too many")
    assert b"too many logins" in refused[0].output
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: known("GET", FABRIC), range(8)))
    api.curl("POST", FABRIC, POD, 201)
    assert sum(guesser.poll() is None for guesser in guessers) >= 1


def test_many_first_logins_at_once(api):
    curl = api.with_password("read-only")
    output = api.host.run(*curl.command, "--parallel", "--parallel-immediate",
                          *[api.URL + FABRIC + "/mtu"] * 30).stdout
    assert output.count("1500") == 30


def test_revocation_reaches_a_running_manager(api):
    alice, bob = api.with_certificate("admin", "alice"), api.with_certificate("admin", "bob")
    stream, other_stream = alice.stream(), bob.stream()
    kept = api.host.start(*alice.command, "--rate", "5/s", "-N", *[api.URL + FABRIC + "/mtu"] * 200)
    wait_for(lambda: b"1500" in kept.output, "a first answer")
    api.cert("revoke", "alice")
    assert "revoked" in alice("GET", FABRIC, status=401).error["error-message"]
    wait_for(lambda: b"has been revoked" in kept.output, "the open connection to be refused")
    stream.wait(10)
    bob("GET", FABRIC)
    assert other_stream.poll() is None

    (api.directory / "tls/crl.pem").write_text("damaged")
    alice("GET", FABRIC, status=401)
    assert "revoked" in api.cert("renew", "alice", status=1).stderr
    listed = json.loads(api.cert("list", "--json").stdout)
    states = {entry["name"]: entry["state"] for entry in listed}
    assert states == {"localhost": "valid", "alice": "revoked", "bob": "valid"}


def test_renewal_needs_no_restart(api):
    def served():
        return api.host.run(*admin.command, "-o", "/dev/null", "-w", "%{certs}", api.URL).stdout

    admin = api.with_certificate("admin")
    before = served()
    api.cert("renew", "localhost", "admin", "--days", "10")
    admin("GET", FABRIC)
    assert served() != before
    *_, first, _, renewed = json.loads(api.cert("list", "--json").stdout)
    assert (first["state"], renewed["state"]) == ("valid", "expiring")
    api.cert("revoke", first["serial"])
    admin("GET", FABRIC)


def test_cert_protects_what_exists(api):
    assert "already" in api.cert("init", status=1).stderr
    assert "other credentials" in api.cert("issue", "admin", "a", "--out", "tls", status=1).stderr
    assert "localhost" in api.cert("revoke", "localhots", status=1).stderr
    assert "letters" in api.cert("issue", "node", "../x", status=2).stderr
    assert "cert init" in api.host.cli("cert", "list", "--ca", "none", status=1).stderr
    api.cert("issue", "node", "gpu[1-2]")
    for key in "ca/ca-key.pem", "gpu2/key.pem":
        assert stat.S_IMODE((api.directory / key).stat().st_mode) == 0o600
    api.host.run("openssl", "verify", "-x509_strict", "-purpose", "sslclient", "-crl_check",
                 "-CAfile", "gpu1/ca.pem", "-CRLfile", "gpu1/crl.pem", "gpu2/cert.pem")


@pytest.mark.parametrize("good, bad", [('"revoked"', '"Revoked"'), ('"serial": "', '"serial": " '),
                                       ('"node"', '"Node"'), ('"expires": ', '"expires": -')])
def test_a_garbled_ledger_is_refused_and_lets_nobody_back_in(net, good, bad):
    ca = net.directory / "ca"
    for words in "init", "issue node gpu1 gpu2", "revoke gpu1":
        net.local.cli("cert", *words.split(), "--ca", ca)
    revoked = (ca / "crl.pem").read_text()
    (ca / "issued.json").write_text((ca / "issued.json").read_text().replace(good, bad))
    assert "issued.json: certificate 1: " in \
        net.local.cli("cert", "revoke", "gpu2", "--ca", ca, status=1).stderr
    assert (ca / "crl.pem").read_text() == revoked


def test_ttpcli_works_remotely(api):
    def remote(*words, **options):
        environment = {"TTP_RUNDIR": "/nonexistent", **options.pop("env", {})}
        return api.host.cli("--server", api.URL, *words, env=environment, **options)

    api.with_certificate("pods-only", "slurm")
    api.with_password("read-only", "alice")
    remote("--tls", "slurm", "pod", "create", "job", "gpu3")
    assert last_user(api) == "slurm (certificate)"
    assert "pods-only" in remote("link", "remove", "l1", "--tls", "slurm", status=1).stderr
    login = ["--tls", "ca", "--user", "alice"]
    assert "job" in remote(*login, "pod", "list", env={"TTP_PASSWORD": PASSWORD}).stdout
    assert "wrong" in remote(*login, "status", "--password-file", "-", input="x", status=1).stderr
    assert "ca.pem" in remote("status", status=1).stderr
    assert "https://" in api.host.cli("--server", "http://127.0.0.1", "status", status=1).stderr
    assert "job" in api.host.cli("pod", "list", env={
        "TTP_RUNDIR": "/nonexistent", "TTP_SERVER": api.URL, "TTP_TLS": "slurm"}).stdout
    api.cert("revoke", "slurm")
    assert "revoked" in remote("--tls", "slurm", "status", status=1).stderr
