# Builds crashrate with no root, for glibc 2.28 and later. Configure with -DCRASHRATE_STATIC=OFF, since
# several of these come with no static archive.
name: crashrate-build
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc_linux-64=13
  - gxx_linux-64=13
  - sysroot_linux-64=2.28
  - cmake>=3.25
  - ninja
  - bzip2
  - cli11
  - elfutils
  - fmt
  - libarchive
  - libboost-headers
  - liblzma-devel
  - libseccomp
  - libsqlite
  - nettle
  - nlohmann_json
  - pugixml
  - re2
  - tomlplusplus
  - yaml-cpp
  - zlib
  - zstd
