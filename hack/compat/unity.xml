<!-- The jars of Unity Catalog's open source server. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.lakewarden</groupId>
  <artifactId>unity</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency><groupId>io.unitycatalog</groupId><artifactId>unitycatalog-server</artifactId><version>0.8.0</version></dependency>
  </dependencies>
</project>
