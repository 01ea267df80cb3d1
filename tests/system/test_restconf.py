"""RFC 8040 and RFC 8072, with real curl against the real manager."""

import json
import xml.etree.ElementTree as ElementTree

import pytest

from harness import star_fabric, wait_for
from harness.api import DATA, FABRIC, JSON, OPERATIONS, STATE, STREAM, XML, ApiServer

NS = "urn:ttp-fabric:yang:ttp-fabric"
RESTCONF_NS = "urn:ietf:params:xml:ns:yang:ietf-restconf"
PATCH_NS = "urn:ietf:params:xml:ns:yang:ietf-yang-patch"
SEED = star_fabric(pods=("train", "train", None)).document()


@pytest.fixture(scope="module")
def api(module_net):
    api = ApiServer(module_net, SEED)
    yield api
    api.stop()


@pytest.fixture
def curl(api):
    api.curl("PUT", FABRIC, SEED, status=None)
    return api.curl


def pod(name, **leaves):
    return {"ttp-fabric:pod": [{"name": name, **leaves}]}


def names(curl, kind):
    return sorted(entry["name"] for entry in curl.get(FABRIC).get(kind, []))


def test_root_is_discovered(curl):
    [link] = curl("GET", "/.well-known/host-meta", Accept="application/xrd+xml").xml
    assert link.get("rel") == "restconf"
    root = link.get("href")
    version = curl.get(root + "/yang-library-version")
    assert curl("GET", root).json == {"ietf-restconf:restconf": {
        "data": {}, "operations": {}, "yang-library-version": version}}
    assert curl.get(root + "?fields=data") == {"data": {}}
    assert curl.get(root + "?depth=1") == {}
    assert curl("GET", root, Accept=XML).xml.findtext("{*}yang-library-version") == version
    assert curl.get(root + "/operations")["ttp-fabric:pod-create"] == [None]
    assert curl("GET", root + "/operations", Accept=XML).xml.find(f"{{{NS}}}trace") is not None


def test_downloaded_modules_validate_the_data(api, curl):
    modules = curl.get(DATA + "/ietf-yang-library:modules-state")["module"]
    [own] = [module for module in modules if module["name"] == "ttp-fabric"]
    [listed] = curl.get(DATA + "/ietf-yang-library:yang-library/module-set=complete"
                               "/module=ttp-fabric")
    assert listed["location"] == [own["schema"]]
    for module in modules:
        if "schema" in module:
            reply = curl("GET", module["schema"].removeprefix(curl.url))
            assert reply.headers["content-type"] == "application/yang"
            assert reply.text.startswith(f"module {module['name']} {{")
    api.write("ttp-fabric.yang", curl("GET", "/restconf/yang/ttp-fabric.yang").text)
    api.write("data.xml", "".join(curl("GET", path, Accept=XML).text for path in (FABRIC, STATE)))
    api.host.run("yanglint", "ttp-fabric.yang", "data.xml")
    curl("GET", "/restconf/yang/nothing.yang", status=404)


def test_capabilities_and_streams_are_listed(curl):
    state = curl.get(DATA + "/ietf-restconf-monitoring:restconf-state")
    assert {uri.split(":")[5] for uri in state["capabilities"]["capability"]} == {
        "defaults", "depth", "fields", "with-defaults", "yang-patch"}
    [stream] = state["streams"]["stream"]
    assert {access["location"] for access in stream["access"]} == {
        curl.url + STREAM + "json", curl.url + STREAM + "xml"}


def test_get(curl):
    reply = curl("GET", FABRIC)
    assert (reply.json, reply.headers["content-type"]) == (SEED, JSON)
    assert curl("GET", FABRIC + "/link=l1/a/node").json == {"ttp-fabric:node": "gpu1"}
    assert curl.get(FABRIC + "/node=gpu2") == [{"name": "gpu2", "id": 2, "pod": "train"}]
    assert len(curl.get(FABRIC + "/node")) == 4
    assert curl("GET", FABRIC + "/health").json == {"ttp-fabric:health": {}}
    assert curl.get(STATE + "/node=gpu1/connected") is False
    node = curl("GET", FABRIC + "/node=gpu2", Accept=XML).xml
    assert (node.tag, node.findtext("{*}id")) == (f"{{{NS}}}node", "2")
    assert curl("GET", DATA, Accept=XML).xml.tag == f"{{{RESTCONF_NS}}}data"


def test_head_has_the_headers_of_get_and_no_body(api, curl):
    assert (curl("HEAD", FABRIC).headers["content-length"] ==
            curl("GET", FABRIC).headers["content-length"])
    client = api.connect()
    client.sendall(f"HEAD {FABRIC} HTTP/1.1\r\n\r\nHEAD /none HTTP/1.1\r\n\r\n"
                   f"GET {FABRIC}/mtu HTTP/1.1\r\nConnection: close\r\n\r\n".encode())
    parts = client.makefile("rb").read().split(b"\r\n\r\n")
    assert [part[:12] for part in parts[:3]] == [b"HTTP/1.1 200", b"HTTP/1.1 404", b"HTTP/1.1 200"]


@pytest.mark.parametrize("path, methods", [
    (FABRIC, "GET HEAD POST PUT PATCH DELETE"), (FABRIC + "/mtu", "GET HEAD PUT PATCH DELETE"),
    (DATA, "GET HEAD POST PUT PATCH"), (STATE, "GET HEAD"),
    (FABRIC + "/pod=train/name", "GET HEAD"), (OPERATIONS + "trace", "POST"),
    ("/restconf", "GET HEAD")])
def test_options_lists_the_methods_and_others_get_405(curl, path, methods):
    headers = curl("OPTIONS", path).headers
    assert set(headers["allow"].split(", ")) == {"OPTIONS", *methods.split()}
    assert ("yang-patch+json" in headers.get("accept-patch", "")) == ("PATCH" in methods)
    for method in {"GET", "POST", "PUT", "DELETE", "TRACE"} - set(methods.split()):
        reply = curl(method, path, status=405)
        assert reply.error["error-tag"] == "operation-not-supported"
        assert reply.headers["allow"] == headers["allow"]


def test_content(curl):
    assert curl.get(DATA + "?content=config") == SEED
    assert set(curl.get(DATA)) - set(curl.get(DATA + "?content=nonconfig")) == set(SEED)
    assert "ttp-fabric:state" in curl.get(DATA + "?content=all")
    curl("GET", STATE + "?content=config", status=404)


def test_depth_and_fields(curl):
    assert curl.get(FABRIC + "?depth=1") == {}
    assert curl.get(FABRIC + "?depth=2")["link"][0] == {"name": "l1"}
    assert curl.get(FABRIC + "/link=l1?depth=2") == [{"name": "l1", "a": {}, "b": {}}]
    assert curl("GET", FABRIC + "?depth=unbounded").json == SEED
    chosen = curl.get(FABRIC + "?fields=link(a/port;b);pod")
    assert set(chosen) == {"link", "pod"}
    assert chosen["link"][1] == {"name": "l2", "a": {"port": "p0"},
                                 "b": {"node": "sw1", "port": "p1"}}
    assert curl.get(FABRIC + "/link=l1?fields=a/port&depth=1") == [
        {"name": "l1", "a": {"port": "p0"}}]
    assert curl.get(DATA + "?fields=ttp-fabric:state/name") == {
        "ttp-fabric:state": {"name": SEED["ttp-fabric:fabric"]["name"]}}


def test_with_defaults(curl):
    health = FABRIC + "/health?with-defaults="
    curl("PUT", FABRIC + "/health/misses", {"ttp-fabric:misses": 3}, 201)
    assert curl.get(health + "explicit") == curl.get(FABRIC + "/health") == {"misses": 3}
    assert curl.get(health + "trim") == {}
    assert curl.get(health + "report-all") == {
        "hello-ms": 100, "misses": 3, "loss-ppm": 100, "corrupt-ppm": 100, "clean-s": 60,
        "flap-penalty": 1000, "flap-out": 1600, "flap-back": 1200, "half-life-s": 15,
        "max-removed": 16, "report-only": False, "auto-protect": True}
    assert curl.get(health + "report-all-tagged")["@hello-ms"] == {
        "ietf-netconf-with-defaults:default": True}
    tagged = curl("GET", health + "report-all-tagged", Accept=XML).xml.find("{*}hello-ms")
    assert tagged.attrib == {"{urn:ietf:params:xml:ns:netconf:default:1.0}default": "true"}
    assert curl.get(FABRIC + "/health/hello-ms") == 100


def test_post_creates_once(curl):
    location = curl("POST", FABRIC, pod("new"), 201).headers["location"]
    assert location == curl.url + FABRIC + "/pod=new"
    assert curl.get(FABRIC + "/pod=new") == [{"name": "new"}]
    error = curl("POST", FABRIC, pod("new"), 409).error
    assert (error["error-tag"], error["error-path"]) == (
        "data-exists", "/ttp-fabric:fabric/pod[name='new']")


def test_put_replaces_and_patch_merges(curl):
    path = FABRIC + "/pod=p"
    curl("PATCH", path, pod("p"), 404)
    curl("PUT", path, pod("p", owner="slurm"), 201)
    curl("PATCH", path, pod("p", description="\U0001f680 <&>\n"), 204)
    assert curl.get(path) == [{"name": "p", "owner": "slurm", "description": "\U0001f680 <&>\n"}]
    curl("PUT", path, pod("p", description="only"), 204)
    assert curl.get(path) == [{"name": "p", "description": "only"}]
    curl("PATCH", FABRIC, {"ttp-fabric:fabric": {"health": {"misses": 9}}}, 204)
    assert curl.get(FABRIC)["health"] == {"misses": 9}


def test_delete(curl):
    curl("DELETE", FABRIC + "/link=l1", status=204)
    curl("DELETE", FABRIC + "/link=l1", status=404)
    curl("DELETE", FABRIC + "/mtu", status=404)
    assert names(curl, "link") == ["l2", "l3"]
    curl("DELETE", FABRIC, status=204)
    assert curl("GET", FABRIC).json == {"ttp-fabric:fabric": {}}
    curl("POST", DATA, SEED, 201)
    assert curl("GET", FABRIC).json == SEED


@pytest.mark.parametrize("media", [JSON, XML])
def test_the_datastore_reads_and_writes_back(curl, media):
    saved = curl("GET", DATA + "?content=config", Accept=media).text
    curl("POST", FABRIC, pod("extra"), 201)
    curl("DELETE", FABRIC + "/link=l1", status=204)
    curl("PATCH", DATA, saved, 204, media)
    assert (names(curl, "pod"), names(curl, "link")) == (["extra", "train"], ["l1", "l2", "l3"])
    curl("PUT", DATA, saved, 204, media)
    assert curl("GET", FABRIC).json == SEED


def test_xml_edits_and_errors(curl):
    body = f'<?xml version="1.0"?><!-- c --><t:pod xmlns:t="{NS}"><t:name>x</t:name>' \
           "<t:description>é&amp;<![CDATA[<]]></t:description></t:pod>"
    curl("POST", FABRIC, body, 201, XML)
    assert curl.get(FABRIC + "/pod=x/description") == "é&<"
    reply = curl("POST", FABRIC, body, 409, XML)
    assert reply.xml.tag == f"{{{RESTCONF_NS}}}errors"
    assert reply.xml.findtext(".//{*}error-path") == (
        "/ttp-fabric:fabric/ttp-fabric:pod[ttp-fabric:name='x']")
    assert f'xmlns:ttp-fabric="{NS}"' in reply.text
    assert "<é>" in curl("GET", FABRIC + "/%3C%C3%A9%3E%7F", status=404, Accept=XML).xml.findtext(
        ".//{*}error-message").replace("?", "")
    # XML cannot carry this one at all.
    assert curl("GET", FABRIC + "/pod=%01", status=400, Accept=XML).xml.findtext(
        ".//{*}error-tag") == "invalid-value"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_a_good_body(curl, encoding):
    text = json.dumps(pod("w", description="é"), indent=1, ensure_ascii=False)
    curl("POST", FABRIC, text.replace("\n", "\r\n").encode(encoding), 201)
    assert curl.get(FABRIC + "/pod=w/description") == "é"


@pytest.mark.parametrize("method, path, body, status, tag, words", [
    ("GET", "/node=nobody", None, 404, "invalid-value", "no such node"),
    ("GET", "/nothing", None, 404, "invalid-value", "nothing"),
    ("GET", "?colour=red", None, 400, "invalid-value", "colour"),
    ("GET", "?depth=1&depth=2", None, 400, "invalid-value", "twice"),
    ("GET", "?fields=nothing", None, 400, "invalid-value", "nothing"),
    ("DELETE", "/link=l1?depth=1", None, 400, "invalid-value", "depth"),
    ("POST", "", None, 400, "malformed-message", "needs a body"),
    ("POST", "", '{"ttp-fabric:mtu":\n', 400, "malformed-message", "line"),
    ("POST", "", '{"ttp-fabric:mtu": 2000} x', 400, "malformed-message", "line 1"),
    ("POST", "", '{"ttp-fabric:mtu": 2000, "ttp-fabric:mtu": 2001}', 400, "malformed-message",
     "mtu"),
    ("POST", "", '{"ttp-fabric:mtu": 2000, "mtu": 2001}', 400, "invalid-value", "twice"),
    ("PATCH", "/link=l1", {"@name": {"yang:insert": "first"}}, 400, "unknown-element", "annot"),
    ("POST", "", {}, 400, "invalid-value", "exactly one"),
    ("POST", "", {"ttp-fabric:pod": [{"name": "a"}, {"name": "b"}]}, 400, "invalid-value",
     "exactly one"),
    ("POST", "", pod("a", colour="red"), 400, "unknown-element", "colour"),
    ("POST", "", {"ttp-fabric:pod": [{}]}, 400, "missing-element", "key"),
    ("POST", "", {"ttp-fabric:node": [{"name": "n", "id": 1}]}, 400, "invalid-value", "id"),
    ("POST", "/node=nobody", {"ttp-fabric:pod": "train"}, 404, "invalid-value", "no such node"),
    ("POST", "/pod=train", {"ttp-fabric:name": "other"}, 400, "invalid-value", "key"),
    ("PUT", "/pod=a", pod("b"), 400, "invalid-value", "same keys"),
    ("PUT", "/mtu", {"ttp-fabric:name": "b"}, 400, "invalid-value", "mtu"),
    ("PUT", "/mtu", {"ttp-fabric:mtu": 1}, 400, "invalid-value", "from 1280"),
    ("PUT", "/node=gpu1/pod", {"ttp-fabric:pod": "trian"}, 400, "invalid-value", "trian"),
    ("PATCH", "", {"ttp-fabric:fabric": {"pod": [{"name": "a"}, {"name": "a"}]}}, 400,
     "invalid-value", "twice"),
    ("DELETE", "/node=gpu1", None, 400, "invalid-value", "gpu1"),
])
def test_refusals_name_the_cause_and_change_nothing(curl, method, path, body, status, tag, words):
    error = curl(method, FABRIC + path, body, status).error
    assert error["error-tag"] == tag and words in error["error-message"], error
    assert curl("GET", FABRIC).json == SEED


@pytest.mark.parametrize("body, words", [
    (f'<pod xmlns="{NS}"><name>a</name>', "line 1"),
    (f'<!DOCTYPE pod [<!ENTITY e "a">]><pod xmlns="{NS}"><name>&e;</name></pod>', "DOCTYPE"),
    (f'<pod xmlns="{NS}" colour="red"><name>a</name></pod>', "annotations"),
    ("<pod><name>a</name></pod>", "namespace"),
    (f'<pod xmlns="{NS}"><name>a</name><owner>x</owner><owner>y</owner></pod>', "twice"),
])
def test_bad_xml(curl, body, words):
    assert words in curl("POST", FABRIC, body, 400, XML, Accept=JSON).error["error-message"]


def test_media_types(curl):
    refusal = curl("POST", FABRIC, pod("a"), 415, "application/x-www-form-urlencoded")
    assert JSON in refusal.error["error-message"]
    curl("POST", FABRIC, pod("a"), 201, JSON + "; charset=utf-8")
    curl("GET", FABRIC, status=406, Accept="text/html")
    curl("GET", FABRIC + "/node", status=400, Accept=XML)
    for accept, chosen in [("", JSON), (f"{JSON};q=0.2, {XML};q=0.9", XML),
                           (f"{JSON};q=0, */*", XML)]:
        assert curl("GET", FABRIC, Accept=accept).headers["content-type"] == chosen


def test_conditional_requests(curl):
    headers = curl("GET", FABRIC).headers
    etag = headers["etag"]
    assert curl("GET", FABRIC, status=304, If_None_Match=etag).text == ""
    curl("GET", FABRIC, status=304, If_Modified_Since=headers["last-modified"])
    assert curl("GET", DATA, If_None_Match=etag).headers["etag"] == etag, "it holds state"
    xml_etag = curl("GET", FABRIC, If_None_Match=etag, Accept=XML).headers["etag"]

    newer = curl("POST", FABRIC, pod("a"), 201, If_Match=f'"x", {xml_etag}').headers["etag"]
    assert etag != newer == curl("GET", FABRIC, If_None_Match=etag).headers["etag"]
    stale = curl("POST", FABRIC, pod("b"), 412, If_Match=etag)
    assert (stale.error["error-tag"], stale.headers["etag"]) == ("operation-failed", newer)
    curl("DELETE", FABRIC + "/pod=a", status=412,
         If_Unmodified_Since="Thu, 01 Jan 1998 00:00:00 GMT")
    curl("PUT", FABRIC + "/pod=a", pod("a"), 412, If_None_Match="*")
    curl("PUT", FABRIC + "/pod=b", pod("b"), 412, If_Match="*")
    create = "POST", OPERATIONS + "pod-create"
    curl(*create, {"ttp-fabric:input": {"pod": "b"}}, 412, If_Match=etag)
    curl(*create, {"ttp-fabric:input": {"pod": "a"}}, 200, If_Match=newer)
    assert names(curl, "pod") == ["a", "train"]


def test_yang_patch_is_one_change(curl):
    before = curl.get(STATE + "/revision")
    # The first edit alone would be invalid.
    reply = curl.patch(FABRIC, ("merge", "/node=gpu3/pod", {"ttp-fabric:pod": "new"}),
                       ("create", "/pod=new", pod("new")), ("delete", "/link=l1"),
                       ("remove", "/link=none"), ("replace", "/mtu", {"ttp-fabric:mtu": 2000}))
    assert reply.json == {"ietf-yang-patch:yang-patch-status": {"patch-id": "p", "ok": [None]}}
    assert curl.get(STATE + "/revision") == before + 1
    assert curl.get(STATE + "/pod=new/member") == ["gpu3"]
    assert (names(curl, "link"), curl.get(FABRIC + "/mtu")) == (["l2", "l3"], 2000)
    curl.patch(FABRIC + "/pod=new", ("merge", "/", pod("new", owner="me")))
    curl.patch(DATA, ("delete", "/ttp-fabric:fabric/pod=new/owner"))


@pytest.mark.parametrize("edit, status, tag", [
    (("create", "/pod=train", pod("train")), 409, "data-exists"),
    (("delete", "/pod=none"), 409, "data-missing"),
    (("merge", "/pod=b"), 400, "missing-element"),
    (("shuffle", "/pod=b"), 400, "invalid-value"),
    (("move", "/pod=train"), 400, "invalid-value"),
    (("delete", "/pod=train/name"), 400, "invalid-value"),
])
def test_a_failed_yang_patch_names_its_edit(curl, edit, status, tag):
    reply = curl.patch(FABRIC, ("create", "/pod=a", pod("a")), edit, status=status)
    [failed] = reply.value["edit-status"]["edit"]
    assert (failed["edit-id"], failed["errors"]["error"][0]["error-tag"]) == ("e2", tag)
    assert curl("GET", FABRIC).json == SEED


def test_yang_patch_with_an_invalid_result(curl):
    [error] = curl.patch(FABRIC, ("delete", "/pod=train"), status=400).value["errors"]["error"]
    assert "train" in error["error-message"]


def test_yang_patch_in_xml(curl):
    body = f"""<yang-patch xmlns="{PATCH_NS}" xmlns:t="{NS}"><patch-id>x</patch-id>
      <edit><edit-id>1</edit-id><operation>create</operation><target>/pod=x</target>
        <value><t:pod><t:name>x</t:name></t:pod></value></edit>
      <edit><edit-id>2</edit-id><operation>remove</operation><target>/link=l3</target></edit>
    </yang-patch>"""
    status = curl("PATCH", FABRIC, body, 200, "application/yang-patch+xml").xml
    assert [child.tag for child in status] == [f"{{{PATCH_NS}}}patch-id", f"{{{PATCH_NS}}}ok"]
    assert (names(curl, "pod"), names(curl, "link")) == (["train", "x"], ["l1", "l2"])
    status = curl("PATCH", FABRIC, body, 409, "application/yang-patch+xml").xml
    assert status.findtext(".//{*}edit-id") == "1"


def test_operations(curl):
    reply = curl.invoke("pod-create", pod="job", node=["gpu3"])
    assert reply.json["ttp-fabric:output"]["changed"] is True
    assert curl("POST", OPERATIONS + "config-history").value["entry"][-1]["user"] == "root (unix)"
    output = curl("POST", OPERATIONS + "pod-delete", f'<input xmlns="{NS}"><pod>job</pod></input>',
                  type=XML).xml
    assert (output.tag, output.findtext("{*}changed")) == (f"{{{NS}}}output", "true")
    assert curl.invoke("events", 204, after=4000000000).text == ""
    assert curl.invoke("pod-create", 400).error["error-tag"] == "missing-element"
    assert curl.invoke("wait", 400, colour=1).error["error-tag"] == "unknown-element"
    curl("POST", OPERATIONS + "wait", {"ttp-fabric:wait": {}}, 400)
    curl.invoke("nothing", 404)


def test_event_stream(curl):
    def first_event(reader):
        wait_for(lambda: b"data: " in reader.output and reader.output.endswith(b"\n\n"), "an event")
        return reader.output.decode().split("data: ")[1].splitlines()[0]

    readers = curl.stream("json"), curl.stream("xml")
    curl("POST", FABRIC, pod("seen"), 201)
    event = json.loads(first_event(readers[0]))["ietf-restconf:notification"]
    assert "seen" in event["ttp-fabric:event"]["message"]
    event_xml = ElementTree.fromstring(first_event(readers[1]))
    assert event_xml.findtext("{*}eventTime") == event["eventTime"]
    assert event_xml.findtext(f"{{{NS}}}event/{{{NS}}}kind") == "config-changed"
    curl("GET", STREAM + "json", status=406, Accept=JSON)
    curl("GET", STREAM + "json?start-time=2020-01-01T00:00:00Z", status=400)
