/* A small fabric with one of everything: pods, a bundle with a spare, and an unmanaged switch. */
#pragma once

/* clang-format off */
#define FUZZ_LINK(name, a, a_port, at_a, b, b_port, more) \
	"{'name':'" name "','a':{'node':'" a "','port':'" a_port "'" at_a "}," \
	"'b':{'node':'" b "','port':'" b_port "'}" more "}"

/* The arguments are more members for the two endpoints, and for their ports to that switch. */
#define FUZZ_FABRIC_WITH(g1, g2, outside) \
	"{'ttp-fabric:fabric':{'name':'f','pod':[{'name':'x'},{'name':'y'}],'node':[" \
	"{'name':'g1','id':1,'pod':'x'" g1 "},{'name':'g2','id':2,'pod':'x'" g2 "}," \
	"{'name':'s1','id':101,'role':'switch'}," \
	"{'name':'u1','id':102,'role':'switch','managed':false}],'link':[" \
	FUZZ_LINK("l1", "g1", "p0", "", "s1", "p1", "") "," \
	FUZZ_LINK("l2", "g1", "p1", "", "s1", "p2", ",'spare':true") "," \
	FUZZ_LINK("l3", "g2", "p0", "", "s1", "p3", ",'rate-mbps':1000") "," \
	FUZZ_LINK("l4", "g1", "p2", outside, "u1", "p1", "") "," \
	FUZZ_LINK("l5", "g2", "p2", outside, "u1", "p2", "") "]}}"
/* clang-format on */

#define FUZZ_FABRIC	 FUZZ_FABRIC_WITH("", "", "")
#define FUZZ_FABRIC_VLAN FUZZ_FABRIC_WITH("", "", ",'vlan':7")
#define FUZZ_FABRIC_UDP	 FUZZ_FABRIC_WITH(",'address':'10.0.0.1'", ",'address':'10.0.0.2'", "")
