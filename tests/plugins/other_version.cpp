// What MUSTER_PLUGIN would define in some other version of the API.

extern "C" int muster_api_version() { return 99; }
