"""`shellquay doctor` checks for stored grants."""

from shellquay import Application, Health
from shellquay_grants.gateway import HttpGateway


async def check(runtime: Application) -> list[Health]:
    gateway = HttpGateway(runtime)
    store = gateway.store
    try:
        live = gateway.live_grants()
        unreadable = sorted(set(store.ids()) - {grant.id for grant in store.all()})
    except OSError as error:
        return [Health("grants", "failed", f"Can't read them: {error}.", f"Make sure that you own {store.folder}.")]
    return [
        Health("grants", "ok", f"{len(live)} live"),
        *(
            Health(
                "grants",
                "warning",
                f"{grant_id} is damaged or from a later release, so its token is rejected.",
                f"shellquay grant revoke {grant_id}",
            )
            for grant_id in unreadable
        ),
    ]
