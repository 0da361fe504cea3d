# Changes apply without a restart. The keys are in /usr/share/doc/hutch/docs/reference/configuration.md.

# Refuse to emulate: that is slow, and no hardware boundary.
vm: {accel: kvm}

# Who may use the node besides root. Give an agent's account run alone.
# users:
#   pi: [run, approve, admin]

# power: {budget: 6W, max_temp: 75C}
