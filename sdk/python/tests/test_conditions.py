def test_versions_and_absent_fields(node):
    space = node.space("s")
    for name, fields in [("old", {"fw": "1.8", "owner": "ana"}), ("new", {"fw": "1.10.2"})]:
        node.register("scope", name=name, attributes=fields)
        space.write("Job", **fields)
    for condition in ["fw:>=v1.9", "!owner?"]:
        assert [item.name for item in node.find("scope", condition)] == ["new"]
        assert space.read("Job", condition)["fw"] == "1.10.2"
