# A server and two sites on one machine. In project.yml, the server's hosts must include "server", for the sites, and
# the name that admins dial. Run it beside the folder `kits`, as the user who owns that:
#
#   mkdir -p workspaces/{server,site-1,site-2} data/{site-1,site-2}
#   MUSTER_USER=$(id -u):$(id -g) docker compose up
x-muster: &muster
  image: ${MUSTER_IMAGE:-localhost/muster:0.2.0}
  user: ${MUSTER_USER:?set it to the user and group that own the kits, as in 1000:1000}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  init: true
  restart: unless-stopped
  stop_grace_period: 30s

x-site: &site
  <<: *muster
  command: [site, start, --kit, /kit, --workspace, /workspace]
  healthcheck:
    test: [CMD, muster, site, health, --kit, /kit, --workspace, /workspace]
    interval: 30s

services:
  server:
    <<: *muster
    command: [server, start, --kit, /kit, --workspace, /workspace]
    ports: ["8443:8443"]
    volumes: ["./kits/server:/kit:ro", "./workspaces/server:/workspace"]
  site-1:
    <<: *site
    volumes: ["./kits/site-1:/kit:ro", "./workspaces/site-1:/workspace", "./data/site-1:/data:ro"]
  site-2:
    <<: *site
    volumes: ["./kits/site-2:/kit:ro", "./workspaces/site-2:/workspace", "./data/site-2:/data:ro"]
