# A made-up network whose group is large enough for the approximate filter to give it a group factor.
step: 5m
nodes:
  - {id: gateway, external: 0.001}
  - {id: server}
  - {id: backup}
  - {id: pc-0, external: 0.0002}
  - {id: pc-1, external: 0.0002}
  - {id: pc-2, external: 0.0002}
  - {id: pc-3, external: 0.0002}
  - {id: pc-4, external: 0.0002}
  - {id: pc-5, external: 0.0002}
  - {id: pc-6, external: 0.0002}
  - {id: pc-7, external: 0.0002}
  - {id: pc-8, external: 0.0002}
  - {id: pc-9, external: 0.0002}
  - {id: pc-10, external: 0.0002}
  - {id: pc-11, external: 0.0002}
groups:
  office: [pc-0, pc-1, pc-2, pc-3, pc-4, pc-5, pc-6, pc-7, pc-8, pc-9, pc-10, pc-11]
edges:
  - {from: office, to: office, p: 0.002}
  - {from: gateway, to: office, p: 0.004}
  - {from: office, to: server, p: 0.003}
  - {from: server, to: backup, p: 0.01}
  - {from: backup, to: gateway, p: 0.005}
