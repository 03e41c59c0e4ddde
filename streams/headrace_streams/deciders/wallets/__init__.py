"""One wallet for each workspace: it gates batch requests, freezes their price and settles them."""

from headrace_streams.deciders.wallets.decider import WalletDecider

DECIDERS = (WalletDecider(),)
