# From the top of the repository: docker build -f deploy/image/Dockerfile -t mcsidecar:0.1.0 .
FROM debian:12 AS build
WORKDIR /source
COPY scripts/packages.sh scripts/
RUN bash -ec 'source scripts/packages.sh; install_packages "${build_packages[@]}" ca-certificates'
# Debian 12's GCC and CMake are too old. These build against its libraries all the same.
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
RUN micromamba create -y -p /opt/tools -c conda-forge gxx_impl_linux-64=16 cmake=4.4 && \
    ln -s /opt/tools/bin/cmake /usr/local/bin/
# With its own specs, this compiler would make the sidecar load libraries from /opt/tools.
ENV CXX=/opt/tools/bin/x86_64-conda-linux-gnu-g++ CXXFLAGS=--sysroot=/ \
    LDFLAGS=-specs=builtin.specs
COPY . .
RUN ./dev build && deploy/image/assemble.sh build /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/usr/bin/mcsidecar"]
CMD ["--config", "/etc/mcsidecar/config.yaml"]
