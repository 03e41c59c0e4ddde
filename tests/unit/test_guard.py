"""The resolver and the network are both stand-ins here: nothing is connected to."""

import asyncio

import httpx
import pytest

from headrace_schemas.errors import Refused
from headrace_workers.guard import AddressRefused, guarded_client

PUBLIC = "93.184.216.34"


def fetch(*answers, allow="", response=None, times=1):
    """The requests that would have gone out, where each look-up gives the next of `answers`."""
    sent, answers = [], list(answers)

    async def resolve(host):
        return answers.pop(0)

    def network(request):
        sent.append(request)
        return httpx.Response(200) if response is None else httpx.Response(**response)

    async def main():
        transport = httpx.MockTransport(network)
        async with guarded_client(allow=allow, resolve=resolve, transport=transport) as http:
            for _ in range(times):
                await http.post("https://hooks.test:8443/in?a=1", content=b"body")

    asyncio.run(main())
    return sent


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.0.0.1", "172.16.0.1", "192.168.0.1", "169.254.0.9", "100.64.0.1"),
        *("0.0.0.0", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1%eth0", "fd00::1"),
        *("fec0::1", "ff02::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
    ],
)
def test_an_address_that_is_not_public_is_refused(address):
    with pytest.raises(AddressRefused, match="HEADRACE_ALLOW_ADDRESSES"):
        fetch([address])


def test_the_judged_address_is_the_one_connected_to_under_its_name():
    [request] = fetch(["10.0.0.1", PUBLIC], ["10.0.0.1"])
    assert request.url == f"https://{PUBLIC}:8443/in?a=1"
    assert request.headers["Host"] == "hooks.test:8443"
    assert request.extensions["sni_hostname"] == "hooks.test"
    assert request.content == b"body"


def test_a_name_is_judged_again_for_each_request():
    with pytest.raises(AddressRefused):
        fetch([PUBLIC], ["10.0.0.1"], times=2)


def test_the_operator_can_allow_networks():
    allow = "10.1.0.0/16, fd00::/8"
    assert fetch(["10.1.2.3"], allow=allow)[0].url.host == "10.1.2.3"
    assert fetch(["fd00::1"], allow=allow)[0].url.host == "fd00::1"
    with pytest.raises(AddressRefused):
        fetch(["10.2.0.1"], allow=allow)
    with pytest.raises(Refused, match=r"HEADRACE_ALLOW_ADDRESSES.*intranet"):
        guarded_client(allow="intranet")


def test_no_redirect_is_followed_and_no_cookie_kept():
    headers = {"Location": "https://elsewhere.test/", "Set-Cookie": "session=1"}
    sent = fetch([PUBLIC], [PUBLIC], response={"status_code": 307, "headers": headers}, times=2)
    assert [request.headers["Host"] for request in sent] == ["hooks.test:8443"] * 2
    assert "Cookie" not in sent[1].headers
