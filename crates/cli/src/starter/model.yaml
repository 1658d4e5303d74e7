# A made-up starter model. Put in your own hosts, then run `bagwatch check model.yaml`.
version: 1
step: 5m                # alerts are read in steps of this length
reimage_failure: 0.05   # the probability that a compromise survives reimaging

# `external` and `p` are the probability that an attack works at all. The `per_day` rates say how often one
# works over time: 0.01 is about once in 100 days.
nodes:
  - {id: web, external: 0.3, external_per_day: 0.01, addresses: [10.0.1.5, web01.example.org]}
  - {id: pc1, external: 0.2, external_per_day: 0.005, addresses: [10.0.2.11]}
  - {id: pc2, external: 0.2, external_per_day: 0.005, addresses: [10.0.2.12]}
  - {id: database, value: 10, addresses: [10.0.3.7]}

groups:
  office: [pc1, pc2]

edges:
  - {from: web, to: database, p: 0.5, per_day: 0.2, source: credentials in a config file}
  - {from: office, to: office, p: 0.6, per_day: 0.1, source: shared local administrator}
  - {from: office, to: database, p: 0.2, per_day: 0.02}

# Alerts need no setting up: the built-in graded sensor weighs them by rarity and severity.
# To leave out a known scanner:
# ignore:
#   - {source: 10.0.9.9}
