name: Release
on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go/go.mod
          cache-dependency-path: "*/go.sum"
      - uses: mamba-org/setup-micromamba@v2
      - name: Check that the tag is the version
        run: |
          grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -qx "version: ${GITHUB_REF_NAME#v}" deploy/chart/Chart.yaml
      - name: Install the compilers and the emulator that check-dist needs
        run: |
          sudo apt-get update
          sudo apt-get install -y gcc-aarch64-linux-gnu musl-tools qemu-user
      - run: make dist
      - run: make check-dist
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
      - name: Publish the image, if the repository names a place for it
        if: vars.IMAGE != ''
        env:
          IMAGE: ${{ vars.IMAGE }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
          USERNAME: ${{ vars.REGISTRY_USER || github.actor }}
        run: |
          version=${GITHUB_REF_NAME#v}
          skopeo login --username "$USERNAME" --password-stdin "${IMAGE%%/*}" <<<"$PASSWORD"
          skopeo copy --all "oci-archive:dist/nswatch-$version-image.tar" "docker://$IMAGE:$version"
