%global __os_install_post %{nil}
Name: %{package_name}
Version: 1
Release: 1
Summary: stand-in
License: Apache-2.0
BuildArch: noarch
AutoReqProv: no

%description
Stands in for a vendor's package.

%install
cp -a %{payload}/. %{buildroot}
cd %{buildroot} && find . -type f -printf '/%%P\n' >%{_builddir}/files

%files -f files
