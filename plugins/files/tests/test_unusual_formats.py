import pytest

pytestmark = pytest.mark.anyio

SECRET = "Zq8vT3" + "mKp9Lw"
FILES = {
    "app.properties": "db.password=abcd\\\n  §\nport=80\n",
    "padded.csv": "host ,password ,port \na ,§ ,80 \n",
    "old-mac.csv": "host,password,port\ra,§,80\r",
    "haproxy.cfg": "  stats auth admin:§\n  bind :80\n",
    "users.cfg": "  user a insecure-password §\n  bind :80\n",
}


@pytest.mark.parametrize("name", FILES)
async def test_the_secret_is_masked_and_survives_an_edit(quay, name):
    quay.configure("local", "redact", "files", approval_mode="auto")
    text, file = FILES[name].replace("§", SECRET), quay.work / name
    file.write_bytes(text.encode())
    async with quay.client() as client:
        content = (await client.call("read_file", path=name))["content"]
        assert (SECRET in content, "80" in content[-5:]) == (False, True)
        edited = await client.call("edit_file", path=name, old="80", new="81")
    assert file.read_bytes() == text.replace("80", "81").encode(), edited
