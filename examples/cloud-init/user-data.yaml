#cloud-config
# Installs hutch on a board's first boot, and enrols it in a fleet. Save it as user-data on the
# boot partition, and fill in the three values in capitals:
#   PACKAGE_URL  where you have put the arm64 package of make release
#   SHA256       its line in SHA256SUMS gives this
#   TOKEN        what hutch hub invite NAME has printed; it works once
package_update: true
packages: [curl]
runcmd:
  - set -e
  - curl -fsSL --retry 10 --retry-all-errors -o /var/tmp/hutch.deb 'PACKAGE_URL'
  - echo 'SHA256  /var/tmp/hutch.deb' | sha256sum -c
  - DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -y --no-install-recommends /var/tmp/hutch.deb
  - rm /var/tmp/hutch.deb
  # Leave out --allow if the fleet's admin is neither to configure nor to upgrade the board.
  - hutch join --allow apply,upgrade 'TOKEN'
