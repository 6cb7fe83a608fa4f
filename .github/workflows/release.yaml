# A tag such as v0.1.0 publishes the image to this repository's registry, and a release with the
# binaries, the chart and an install.yaml that names that image.
name: release
on:
  push: {tags: ["v*"]}
permissions: {contents: read}
defaults:
  run: {shell: bash}
jobs:
  test:
    uses: ./.github/workflows/test.yaml

  build:
    needs: test
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      # The Dockerfile, because it needs none of the pinned tools on either architecture.
      - env: {ARCH: "${{ matrix.arch }}"}
        run: |
          docker build --file hack/Dockerfile --tag "clusterwarden:$ARCH" .
          test "$(docker run --rm "clusterwarden:$ARCH" --version)" = "clusterwarden ${GITHUB_REF_NAME#v}"
          mkdir dist
          docker save --output "dist/image-$ARCH.tar" "clusterwarden:$ARCH"
          docker cp "$(docker create "clusterwarden:$ARCH"):/clusterwarden" "dist/clusterwarden-linux-$ARCH"
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.arch }}", path: dist}

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions: {contents: write, packages: write}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false, fetch-depth: 0}
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: hack/test-install
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - env: {GH_TOKEN: "${{ github.token }}"}
        run: |
          PATH="$(hack/tools):$PATH"
          image=ghcr.io/${GITHUB_REPOSITORY,,} version=${GITHUB_REF_NAME#v}
          crane auth login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for arch in amd64 arm64; do
            crane push "dist/image-$arch.tar" "$image:$version-$arch"
          done
          crane index append --tag "$image:$version" -m "$image:$version-amd64" -m "$image:$version-arm64"
          rm dist/image-*.tar
          sed -i "s|^  repository: .*|  repository: $image|" manifests/chart/values.yaml
          helm package manifests/chart --version "$version" --app-version "$version" --destination dist
          hack/render --set-string image.tag="$version" >dist/install.yaml
          (cd dist && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/* SHA256SUMS
